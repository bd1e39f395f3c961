"""Reading English and Chinese: words, numbers, units, dates and times."""
