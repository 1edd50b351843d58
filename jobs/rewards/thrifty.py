"""Go forward, on little energy."""


def reward(s):
    return {"forward": s.velocity[0] * s.dt, "power": -0.002 * s.power * s.dt}
