"""Ranking, the HTML report and videos."""
