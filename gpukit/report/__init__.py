"""Notebooks, charts and reports. papermill, scrapbook and nbconvert are used only here."""
