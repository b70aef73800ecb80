"""Spares each report the seconds that bundling Vega takes. No fault test draws a chart."""


def javascript_bundle():
    return ""
