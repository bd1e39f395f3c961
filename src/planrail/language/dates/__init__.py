"""Dates and times in English and Chinese, resolved against a clock: "tomorrow at 10", 明天上午10点, "last month".

The guards need every reading of a date with its place in the text. dateparser lacks that, and is slow to import.
"""

from planrail.language.dates.moment import NO_CLOCK as NO_CLOCK
from planrail.language.dates.moment import Moment as Moment
from planrail.language.dates.moment import add_months as add_months
from planrail.language.dates.present import clock_statement as clock_statement
from planrail.language.dates.present import impossible_clock as impossible_clock
from planrail.language.dates.present import stated_clock as stated_clock
from planrail.language.dates.reader import ISO as ISO
from planrail.language.dates.reader import NEIGHBOURING_DAY as NEIGHBOURING_DAY
from planrail.language.dates.reader import TIME_OF_DAY as TIME_OF_DAY
from planrail.language.dates.reader import date_spans as date_spans
from planrail.language.dates.reader import dates_in as dates_in
from planrail.language.dates.reader import days_in_words as days_in_words
from planrail.language.dates.reader import is_range as is_range
