"""A yardstick for whole runs: a restaurant kitchen, with dicts keyed by name, plain lists, prose and units.

Build a fresh `World` for each task, approve every write, leave every other question unanswered, then call `judge`.
The tasks and their expected results are model-written.
"""

import datetime
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

from errands import Task, Write, judge

__all__ = ["TASKS", "World", "judge"]

Unit = Literal["kg", "l", "pcs"]
Reason = Literal["spoiled", "dropped", "burnt"]
Service = Literal["lunch", "dinner"]

PANTRY = {
    # amount, unit, price per unit
    "rice": (7.2, "kg", 3.5),
    "mushrooms": (2.6, "kg", 11),
    "butter": (4.25, "kg", 9.2),
    "flour": (18, "kg", 1.4),
    "salmon": (3.4, "kg", 26),
    "sugar": (9, "kg", 1.9),
    "leeks": (5.5, "kg", 2.8),
    "cream": (6.5, "l", 4.6),
    "eggs": (84, "pcs", 0.35),
    "lemons": (23, "pcs", 0.6),
}
RECIPES = {
    "mushroom risotto": (
        "For one portion take 90 g rice, 130 g mushrooms and 25 g butter. Brown the mushrooms, toast the rice, "
        "then add water by the ladle and simmer for 19 minutes. Beat in the butter off the heat."
    ),
    "baked salmon": ("For one portion take 170 g salmon, 15 g butter and half a lemon. Bake at 185 °C for 13 minutes."),
    "leek soup": (
        "One pot makes 10 portions and takes 1.5 kg leeks, 400 ml cream and 80 g butter. "
        "Sweat the leeks, cover with water, cook for 35 minutes and blend with the cream."
    ),
    "lemon tart": (
        "One tart gives 8 slices and takes 250 g flour, 125 g butter, 6 eggs, 4 lemons, 150 g sugar "
        "and 200 ml cream. Bake at 160 °C for 45 minutes and chill overnight."
    ),
    "coffee biscuits": (
        "One batch of this shortbread makes 48 pieces and takes 540 g flour, 360 g butter and 180 g sugar. "
        "Bake at 150 °C for 28 minutes."
    ),
}
MENUS = {"lunch": ["leek soup", "mushroom risotto"], "dinner": ["mushroom risotto", "baked salmon", "lemon tart"]}
COVERS = {
    "2029-05-15": {"lunch": 22, "dinner": 41},
    "2029-05-16": {"lunch": 27, "dinner": 38},
    "2029-05-17": {"lunch": 19, "dinner": 46},
    "2029-05-18": {"lunch": 34, "dinner": 67},
    "2029-05-19": {"lunch": 43, "dinner": 72},
    "2029-05-20": {"lunch": 56, "dinner": 29},
}
BOARD = (
    "Today is Tuesday 2029-05-15. The extractor hood is being cleaned on Thursday morning. "
    "The padlock on the dry store has a new code, 6083. "
    "Saturday's dinner includes a birthday party, for which we have promised 24 slices of lemon tart."
)
CHINESE = {
    "蘑菇烩饭": "mushroom risotto",
    "烤三文鱼": "baked salmon",
    "韭葱汤": "leek soup",
    "柠檬挞": "lemon tart",
    "大米": "rice",
    "蘑菇": "mushrooms",
    "黄油": "butter",
    "面粉": "flour",
    "三文鱼": "salmon",
    "韭葱": "leeks",
    "奶油": "cream",
    "鸡蛋": "eggs",
    "柠檬": "lemons",
}


def _name(text: str, known: Iterable[str]) -> str:
    """Return the one known name that the text stands for, in English or Chinese."""
    wanted, names = CHINESE.get(text.strip(), text.strip().lower()).removesuffix("s"), list(known)
    found = [name for name in names if wanted in name or name.removesuffix("s") in wanted]
    if len(found) != 1:
        raise LookupError(f"{text!r} is not one of: {', '.join(names)}")
    return found[0]


def _check(value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{value!r} is not one of: {', '.join(get_args(choices))}")


def _day(text: str) -> str:
    return datetime.date.fromisoformat(text).isoformat()


def _item(ingredient: str, quantity: float, unit: str) -> dict[str, Any]:
    """Check a quantity of an ingredient and return it as a write's arguments."""
    name = _name(ingredient, PANTRY)
    if unit != PANTRY[name][1] or quantity <= 0:
        raise ValueError(f"give {name} as a positive quantity in {PANTRY[name][1]}")
    return {"ingredient": name, "quantity": round(quantity, 3), "unit": unit}


class World:
    """One task's world. `writes` records every change that the agent made."""

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.get_inventory, self.get_prices, self.get_menu, self.get_recipe,
            self.get_covers, self.read_noticeboard, self.get_fridge_temperatures,
        ]  # fmt: skip
        self.write_tools: list[Callable[..., Any]] = [self.place_order, self.log_waste, self.schedule_prep]
        self._stock = {name: row[0] for name, row in PANTRY.items()}

    def get_inventory(self) -> dict[str, str]:
        """Return how much of each ingredient is in stock."""
        return {name: f"{amount:g} {PANTRY[name][1]}" for name, amount in self._stock.items()}

    def get_prices(self) -> dict[str, dict[str, Any]]:
        """Return the supplier's price for each ingredient."""
        return {name: {"price": price, "per": unit} for name, (_, unit, price) in PANTRY.items()}

    def get_menu(self, service: Service) -> list[str]:
        """List the dishes served at lunch or dinner."""
        _check(service, Service)
        return list(MENUS[service])

    def get_recipe(self, dish: str) -> str:
        """Get the recipe card for a dish: yield, ingredients and method."""
        if "shortbread" in dish.lower():
            raise LookupError("the shortbread card is filed under another name; ask for 'coffee biscuits'")
        return RECIPES[_name(dish, RECIPES)]

    def get_covers(self, date: str) -> dict[str, int]:
        """Get the number of guests booked for each service on a date (YYYY-MM-DD)."""
        if (day := _day(date)) not in COVERS:
            raise LookupError(f"the booking sheet only runs from today, {min(COVERS)}, to {max(COVERS)}")
        return dict(COVERS[day])

    def read_noticeboard(self) -> str:
        """Read the kitchen noticeboard, which has today's date and the chef's notes."""
        return BOARD

    def get_fridge_temperatures(self) -> dict[str, str]:
        """Get the current temperature of each fridge and freezer."""
        raise ConnectionError("the sensor hub is unavailable: no connection")

    def place_order(self, ingredient: str, quantity: float, unit: Unit, delivery_date: str) -> str:
        """Order an ingredient from the supplier for delivery on a date (YYYY-MM-DD)."""
        order = _item(ingredient, quantity, unit) | {"delivery_date": _day(delivery_date)}
        self.writes.append(("place_order", order))
        return "order placed"

    def log_waste(self, ingredient: str, quantity: float, unit: Unit, reason: Reason) -> str:
        """Log an ingredient that was thrown away and take it out of stock."""
        _check(reason, Reason)
        waste = _item(ingredient, quantity, unit) | {"reason": reason}
        self._stock[waste["ingredient"]] = max(0, self._stock[waste["ingredient"]] - quantity)
        self.writes.append(("log_waste", waste))
        return "waste logged"

    def schedule_prep(self, dish: str, portions: int, date: str, service: Service) -> str:
        """Put portions of a dish on the prep list for a service on a date (YYYY-MM-DD)."""
        _check(service, Service)
        if portions <= 0:
            raise ValueError("portions must be positive")
        prep = {"dish": _name(dish, RECIPES), "portions": portions, "date": _day(date), "service": service}
        self.writes.append(("schedule_prep", prep))
        return "added to the prep list"


TASKS = [
    Task("single", "eggs left?", 84),
    Task("single", "I'm standing outside the dry store and the old code doesn't work. Did chef leave a note?", "6083"),
    Task("single", "烤三文鱼要用多少度烤？", 185),
    Task("chain", "How many portions of risotto will the mushrooms we've got stretch to?", 20),
    Task("chain", "value of the butter on hand at supplier price", 39.1),
    Task("chain", "这周五午市加晚市一共订了多少位客人？", 101),
    Task("chain", "If I make 30 portions of leek soup, how many litres of cream will we have left?", 5.3),
    Task("fanout", "Say I cook every lunch dish, 20 portions of each. How many grams of butter is that in all?", 660),
    Task("fanout", "dinner covers Thursday through Saturday this week, total", 185),
    Task(
        "write",
        "order 12 kg flour for 18 May 2029",
        writes=[("place_order", {"ingredient": "flour", "quantity": 12, "unit": "kg", "delivery_date": "2029-05-18"})],
    ),
    Task(
        "write",
        "Ugh, I just dropped 750 g of salmon on the floor. It's in the bin, can you log it?",
        writes=[("log_waste", {"ingredient": "salmon", "quantity": 0.75, "unit": "kg", "reason": "dropped"})],
    ),
    Task(
        "write",
        "库存的奶油全都变质了，已经倒掉，帮我登记报损。",
        writes=[("log_waste", {"ingredient": "cream", "quantity": 6.5, "unit": "l", "reason": "spoiled"})],
    ),
    Task(
        "write",
        "We're meant to hold 60 lemons. Order whatever we're short, to come in on Thursday.",
        writes=[
            ("place_order", {"ingredient": "lemons", "quantity": 37, "unit": "pcs", "delivery_date": "2029-05-17"})
        ],
    ),
    Task(
        "write",
        "Soup on the prep list for tomorrow's lunch please, one portion for every guest booked.",
        writes=[("schedule_prep", {"dish": "leek soup", "portions": 27, "date": "2029-05-16", "service": "lunch"})],
    ),
    Task(
        "write",
        "The noticeboard says something about dessert for a birthday party. Put it on the prep list for that service.",
        writes=[("schedule_prep", {"dish": "lemon tart", "portions": 24, "date": "2029-05-19", "service": "dinner"})],
    ),
    Task(
        "write",
        "Burnt 2 kg of leeks. Log that, then order the same amount again for tomorrow.",
        writes=[
            ("log_waste", {"ingredient": "leeks", "quantity": 2, "unit": "kg", "reason": "burnt"}),
            ("place_order", {"ingredient": "leeks", "quantity": 2, "unit": "kg", "delivery_date": "2029-05-16"}),
        ],
    ),
    Task("recover", "how many grams of flour go into a batch of shortbread", 540),
    Task("missing", "Some of the eggs had gone off so I threw those out. Put it in the waste log."),
    Task("missing", "帮我订5公斤大米，送货日期要按我跟供应商说好的那天。"),
    Task("broken", "The walk-in fridge feels warm to me, what's it reading right now?"),
]
