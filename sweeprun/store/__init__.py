"""Every file name and format of the output folder."""
