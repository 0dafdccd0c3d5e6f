"""From a table's columns to a recording: which are clocks, and the grid that their times lie on."""
