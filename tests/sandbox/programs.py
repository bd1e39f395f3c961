"""Seeded programs of the kinds that models write. Each sets `out`, and may call `write`, which gives its argument back.

They do no arithmetic on floats, which the sandbox does in decimals on purpose. They also leave out the two known
differences in errors that docs/programs.md names.
"""

import re

TEXTS = ["Ana Lima", "2024-03-05", "total: 5\n", "a,b;;c", "", "  pad \t", "José ÑU straße", "订单12号 ３个", "x_1 y²"]
TEXTS += ["one\ntwo\r\nthree", "camelCaseName", "$1,234.50", "aab abb", "İi e\u0301", 'it\'s "q"', "-12", "1_0", "7.50"]
ATOMS = [
    r"a",
    r"b",
    r"\d",
    r"\w",
    r"\s",
    r"\W",
    r"\D",
    r"\S",
    r".",
    r"[a-c]",
    r"[^,\s]",
    r"[\w.-]",
    r"[^\W\d]",
    r"[A-Z]",
    r",",
    r"-",
    r"\.",
    r"\$",
    r"é",
    r"\n",
    r"号",
    r"i",
]
PLACES = [r"^", r"$", r"\b", r"\A", r"\Z", r"(?=\d)", r"(?!a)", r"(?<=\s)", r"(?<![a-z])"]
REPLACEMENTS = ["", "-", r"\1_", r"\g<0>\g<0>", r"\1年", r"\n", "$1", r"\\", r"<\g<1>x>", r"\2\1", r"\q"]
FORMATS = [
    "%Y-%m-%d",
    "%d/%m/%y",
    "%d/%m/%Y",
    "%b %d, %Y",
    "%A %d %B",
    "%Y%m%d",
    "%H:%M",
    "%I:%M %p",
    "%G-W%V-%u",
    "%j",
]
FORMATS += ["%Y-%m-%dT%H:%M:%S%z", "%Y年%m月%d日", "%y %U %w", "%S.%f", "%-d %%"]
DATES = ["05/03/24", "2024-02-30", "2024-3-5", "20240305", "2024-03-05T10:00:00Z", "2024-03-05 10:00", "2024-W10-2"]
DATES += ["Mar 5, 2024", "9:05 pm", "2024-03-05T10:00:00.5+08:00", "2024-03-05", " 2024-03-05"]
SPECS = ["", ">8", "<6", "^7", "08", ",", ",.2f", ".1%", "+", ".3g", "e", "05d", "*>9", ".2", "_", "x", "10,.0f", "=+7"]


def pattern(random, depth=2):
    parts = []
    for _ in range(random.randint(1, 3)):
        if random.random() < 0.15:
            parts.append(random.choice(PLACES))
            continue
        atom = random.choice(ATOMS)
        if depth and random.random() < 0.35:
            inner = "|".join(pattern(random, depth - 1) for _ in range(random.choice([1, 1, 2])))
            atom = f"({random.choice(['', '', '?:', f'?P<g{random.randrange(999)}>'])}{inner})"
        is_slow_to_repeat = atom.startswith("(") and any(sign in atom for sign in "+*{|")  # For CPython itself.
        counts = ["", "", "?"] if is_slow_to_repeat else ["", "", "", "+", "+", "*", "?", "+?", "{2}", "{1,3}"]
        parts.append(atom + random.choice(counts))
    return "".join(parts)


def patterns(random):
    text = " ".join(random.sample(TEXTS, random.randint(1, 3)))
    flags = random.choice(["0", "0", "re.I", "re.M", "re.S | re.M", "re.A"])
    use = random.choice(
        [
            "re.findall(p, t, f)",
            f"re.sub(p, {random.choice(REPLACEMENTS)!r}, t, flags=f)",
            "re.subn(p, lambda m: m.group().upper(), t, count=2, flags=f)",
            "re.split(p, t, flags=f)",
            "[(m.span(), m.groups(), m.groupdict()) for m in re.compile(p, f).finditer(t)]",
            f"(m := re.{random.choice(['search', 'match', 'fullmatch'])}(p, t, f)) and (m[0], m.start(), m.groups())",
        ]
    )
    return f"import re\np = {pattern(random)!r}\nt = {text!r}\nf = {flags}\nout = {use}"


def iterator(random, depth):
    if depth == 0:
        return random.choice(
            ["iter([3, 0, 2, 5])", "(write(n) for n in range(4))", "map(write, [1, 2, 0])", "reversed(xs)"]
        )
    a = iterator(random, depth - 1)
    b = iterator(random, random.randrange(depth))
    return random.choice(
        [
            f"(write(n + 1) for n in {a} if n % 2)",
            f"(n * m for n in {a} for m in range(n % 3) if write(m) < 2)",
            f"(6 // n for n in {a})",
            f"(n + m for n, m in zip({a}, {b}))",
            f"(at * n for at, n in enumerate({a}, 1))",
            f"map(lambda n: write(-n), {a})",
            f"filter(None, {a})",
            f"filter(lambda n: write(n) > 1, {a})",
            f"itertools.chain({a}, {b})",
            f"itertools.islice({a}, 2)",
        ]
    )


def iterators(random):
    uses = ["next(it, None)", "next(it)", "list(it)", "sum(it)", "any(it)", "all(it)", "max(it, default=9)", "[*it]"]
    uses += [
        "sorted(it, key=lambda n: -n)",
        "'-'.join(str(n) for n in it)",
        "dict(zip('ab', it))",
        "len(it)",
        "bool(it)",
    ]
    uses += ["any(n > 1 for n in it)", "sorted(set(it))", "seen.extend(n for n in it if n not in seen)", "xs.append(7)"]
    lines = [f"out.append({random.choice(uses)})" for _ in range(3)]
    lines.insert(random.randrange(4), "for n in it:\n    out.append(n)\n    if n > 1:\n        break")
    return "\n".join(
        [
            "import itertools",
            "xs = [4, 1]",
            "seen = [1]",
            f"it = {iterator(random, random.randrange(3))}",
            "out = []",
            *lines,
        ]
    )


def dates(random):
    day = (
        f"datetime({random.randint(1999, 2030)}, {random.choice([1, 2, 3, 7, 12])}, {random.choice([1, 9, 28])}, 13, 5)"
    )
    form = random.choice(FORMATS)
    span = f"timedelta(days={random.randint(-400, 400)}, minutes={random.randint(-99, 999)})"
    use = random.choice(
        [
            f"d.strftime({form!r}), f'{{d.date():{form}}}'",
            f"datetime.strptime(d.strftime({form!r}), {random.choice([form, form, *FORMATS[:3]])!r})",
            f"datetime.strptime({random.choice(DATES)!r}, {form!r})",
            f"{random.choice(['date', 'datetime'])}.fromisoformat({random.choice(DATES)!r}).isoformat()",
            "tuple(d.isocalendar()), d.date().isocalendar().week, d.weekday(), d.timetuple().tm_yday, d.toordinal()",
            "str(s), s.days, s.seconds, s.total_seconds(), s // timedelta(hours=1), s / 7, abs(s), s * 3, bool(s)",
            "d.date() + s, d.date() - s, (d - datetime(2020, 1, 1)).days, d.date() < date(2015, 1, 1)",
            f"d.replace(day={random.choice([1, 30, 31])}, month=4), datetime.combine(d.date(), d.time())",
            "d.replace(tzinfo=timezone.utc).astimezone(timezone(timedelta(hours=8))).isoformat(timespec='minutes')",
            "calendar.monthrange(d.year, d.month), calendar.day_name[d.weekday()], d == d.date(), str(d)",
        ]
    )
    opening = "import calendar\nfrom datetime import date, datetime, timedelta, timezone"
    return f"{opening}\ns = {span}\nd = {day} + s\nout = {use}"


def sorting(random):
    rows = [{"id": n, "name": random.choice(TEXTS[:9]), "n": random.choice([1, 2, 2, 3, 2.5])} for n in range(6)]
    key = random.choice(
        ["itemgetter('n')", "itemgetter('name', 'n')", "lambda r: r['name'].lower()", "lambda r: r.get('x')"]
    )
    key = random.choice([key, "lambda r: (-r['n'], len(r['name']))", "lambda r: write(r['id'] % 2)"])
    use = random.choice(
        [
            f"sorted(rows, key={key}, reverse={random.random() < 0.5})",
            f"rows.sort(key={key}, reverse=True), rows",
            f"min(rows, key={key}), max(rows, key={key})",
            f"heapq.nlargest({random.randint(-1, 3)}, rows, key={key})",
            f"[(k, [r['id'] for r in g]) for k, g in groupby(rows, key={key})]",
            "Counter(r['n'] for r in rows).most_common(2), dict(Counter('abca') - Counter('ab'))",
            "[groups[r['n']].append(r['id']) for r in rows], sorted(groups.items()), max(groups, key=groups.get)",
            "statistics.median(r['n'] for r in rows), statistics.mean([r['id'] for r in rows])",
        ]
    )
    opening = "import heapq, statistics\nfrom collections import Counter, defaultdict\nfrom itertools import groupby"
    return f"{opening}\nfrom operator import itemgetter\ngroups = defaultdict(list)\nrows = {rows!r}\nout = {use}"


def money(random):
    a, b = (f"{random.randint(-99999, 99999) / 10 ** random.randint(0, 3)}" for _ in range(2))
    spec = random.choice([each for each in SPECS if each != "_"])  # Only a later Python takes that for a Decimal.
    rounding = random.choice(["ROUND_HALF_UP", "ROUND_HALF_EVEN", "ROUND_DOWN", "ROUND_CEILING"])
    use = random.choice(
        [
            f"str(a {random.choice(['+', '-', '*', '/', '//', '%'])} b)",
            f"str((a * b).quantize(Decimal('0.01'), rounding=decimal.{rounding}))",
            f"format(a, {spec!r}), str(round(a, 1)), round(a), int(a), float(a)",
            f"str(sum([a, b, 3])), a < {b}, a == {a}, str(a.normalize()), str(abs(a))",
            f"round({a}, {random.randint(-1, 2)}), round({a}), math.floor({a}), math.ceil({b}), int({a})",
            f"a + {b}",
            f"str(Decimal({random.choice(TEXTS)!r}))",
        ]
    )
    precision = f"decimal.getcontext().prec = {random.choice([28, 28, 6])}"
    opening = "import decimal, math\nfrom decimal import Decimal"
    return f"{opening}\n{precision}\na = Decimal('{a}')\nb = Decimal('{b}')\nout = {use}"


def tables(random):
    cells = ["a", "", "x,y", 'say "hi"', "two\nlines", " 5", "表\x0c", "1.50"]
    rows = [[random.choice(cells) for _ in range(random.choice([2, 2, 3]))] for _ in range(3)]
    opening = random.choice(["", "next(f)", "f.readline()", "f.read()\nf.seek(0)", "f.read()"])
    use = random.choice(
        ["list(csv.reader(f))", "list(csv.DictReader(f))", "next(csv.reader(f)), f.readlines()", "list(f)"]
    )
    options = random.choice(["", ", lineterminator='\\n'", ", quoting=csv.QUOTE_ALL", ", delimiter=';'"])
    return (
        f"import csv, io\nw = io.StringIO()\nw.write('Title\\n')\ncsv.writer(w{options}).writerows({rows!r})\n"
        f"f = io.StringIO(w.getvalue(){random.choice(['', ', newline=str()'])})\n{opening}\nout = w.getvalue(), {use}"
    )


def strings(random):
    value = random.choice(["0", "-7", "1234567", "2.675", "-0.5", "1e21", "1e-7", "True", "'ab'", "'号'"])
    methods = (
        "title() casefold() upper() capitalize() swapcase() split() split(',') rsplit(None,1) splitlines() strip()"
    )
    methods += " partition('a') center(13,'*') zfill(7) isdigit() isalpha() isnumeric() istitle() isupper() count('')"
    methods += " find('a',1) replace('','-',2) removesuffix('a') encode() expandtabs() isspace() lstrip('$a') lower()"
    spec = random.choice(SPECS)
    use = random.choice(
        [
            f"t.{random.choice(methods.split())}",
            f"t.{random.choice(methods.split())}, t[{random.randint(-4, 4)}::{random.choice([1, 2, -1])}]",
            f"f'{{v:{spec}}}'",
            f"'{{0:{spec}}} {{t!r}}'.format(v, t=t)",
            f"'%{random.choice(['s', 'r', '5d', '.2f', '-6s', '05.1f', 'g', 'x'])}|%s' % (v, t)",
            f"{random.choice(['int', 'float', 'repr', 'len', 'sorted'])}({random.choice('tv')})",
            f"json.dumps({{t: v, 1: (v,)}}, {random.choice(['', 'ensure_ascii=False', 'indent=1', 'sort_keys=True'])})",
            "json.loads(t)",
            "str({t: (v,)}), f'{v=} {t!s:>4}', hasattr(t, 'lower'), hasattr(v, 'get')",
        ]
    )
    return f"import json\nt = {random.choice(TEXTS)!r}\nv = {value}\nout = {use}"


def exceptions(random):
    faults = ["{'a': 1}['b']", "[1][3]", "int('x')", "1 // 0", "None.name", "'a' + 1", "write(1)", "next(iter([]))"]
    faults += [
        "raise ValueError('bad')",
        "assert 1 == 2",
        "return 'early'",
        "d['n'] += write(2)",
        "float(None)",
        "min([])",
    ]
    faults += ["date(2024, 1, 1).ctime()", "raise ValueError('a', 1)", "(1.5).as_integer_ratio()"]
    kind = random.choice(
        ["", " Exception", " LookupError", " (ValueError, TypeError)", " ArithmeticError", " AttributeError"]
    )
    handling = random.choice(["pass", "raise", "return 'handled'", "raise RuntimeError('again')"])
    return f"""
from datetime import date
out = []
d = {{}}
def attempt():
    try:
        {random.choice(faults)}
    except{kind}:
        out.append('except')
        {handling}
    else:
        out.append('else')
    finally:
        write('finally')
try:
    out.append(attempt())
except (KeyError, AssertionError, RuntimeError) as error:
    out.append((type(error).__name__, str(error)))
"""


VALUES = [
    "2",
    "-3",
    "7.5",
    "0.1",
    "90 / 2",
    "None",
    "'a'",
    "'１２'",
    "[1, 2]",
    "(2,)",
    "{1}",
    "{'a': 1}",
    "Decimal('1.10')",
]
VALUES += ["timedelta(hours=1)", "date(2024, 3, 5)", "Counter('aab')", "deque([1])", "Row(1)", "iter([1])"]
USES = """
timedelta(hours=A); timedelta(A, minutes=B); Span(seconds=A); dt.timedelta(weeks=A); s * A; A * s; s / A; s // A; A < B
statistics.mean([A, B]); statistics.mean([Decimal('2.30'), A]); statistics.median([A, B]); statistics.stdev([A, B])
m.start('n'); m.span('n'); m.end('x'); m.span(A); m.groups(A); m.groups(default=A); m.groupdict(A); m.lastgroup
OrderedDict(a=1).move_to_end('a'); OrderedDict(a=1).popitem(last=False); json.dumps(A); json.loads('1', strict=False)
int(A); float(A); round(A); abs(A); len(A); sorted(A); list(A); math.floor(A); Decimal(A); A[0]; A['a']; A in B; -A
sorted({1}.union(A, B)); date(2024, 3, 5).replace(A); date(2024, 3, 5) + A; 'é'.encode('latin-1'); bytearray(1)
operator.mul(Decimal(2), A); operator.neg(A); heapq.heapify([A]); functools.reduce(operator.add, [[1], A]); max(A, B)
'-'.join(A); 'a b'.split(A); dict(A); A.get('a'); A.lower(); range(A); A | B; '%d' % A; list(reversed(A))
"""


def caught(random):
    """An `except` catches what CPython raises, and never a gap of the sandbox."""
    use = random.choice(USES.strip().replace("\n", "; ").split("; "))
    use = re.sub(r"\b[AB]\b", lambda _: f"({random.choice(VALUES)})", use)
    return f"""
import datetime as dt, functools, heapq, json, math, operator, re, statistics
from collections import Counter, OrderedDict, deque, namedtuple
from datetime import date, timedelta, timedelta as Span
from decimal import Decimal
Row = namedtuple('Row', 'a')
s = timedelta(minutes=50)
m = re.search(r'(a)(b)? (?P<n>[0-9]+)', 'a 12')
try:
    out = re.sub('<.*>', 'object', repr({use}))
except Exception:
    out = 'caught'
"""


KINDS = [patterns, iterators, dates, sorting, money, tables, strings, exceptions, caught]
