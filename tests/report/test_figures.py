import itertools

from matplotlib.figure import Figure

from sweeprun.report.figures import spread_labels


def test_the_labels_of_close_points_do_not_overlap():
    figure = Figure()
    axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1))
    labels = [
        axes.annotate(f"robot {index}", (0.5 + index / 1000, 0.5), xytext=(4, 2), textcoords="offset points")
        for index in range(4)
    ]
    spread_labels(figure)
    boxes = [label.get_window_extent() for label in labels]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
