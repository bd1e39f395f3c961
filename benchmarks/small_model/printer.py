"""Errands for a fictional print shop. The tasks and their results are model-written."""

from collections.abc import Callable
from typing import Any

from benchmarks.small_model.clinic import Task, Write, find, judge, same_write

__all__ = ["TASKS", "World", "judge", "same_write"]

PRICES = {
    ("poster", "海报"): 8.5,
    ("banner", "横幅"): 64,
    ("calendar", "台历"): 13,
    ("mug", "马克杯"): 11,
    ("booklet", "小册子"): 4.5,
    ("canvas", "canvases", "canvas print"): RuntimeError("Quote failed: our partner's server is temporarily offline."),
    ("hoodie", "卫衣"): LookupError("We no longer call this product 'hoodie'; please try again with 'sweatshirt'."),
    ("sweatshirt",): 29,
}
REAMS = {
    ("glossy", "glossy paper", "gloss", "光面纸"): 46,
    ("matte", "matte paper", "哑光纸"): 73,
    ("kraft", "kraft paper", "牛皮纸"): 18,
    ("recycled", "recycled paper", "再生纸"): 32,
    ("ivory", "ivory paper"): LookupError("We no longer call this paper 'ivory'; please try again with 'cream'."),
    ("cream", "cream paper"): 27,
    ("vellum", "vellum paper", "硫酸纸"): ConnectionError("The warehouse database refused the connection."),
}
SPEEDS = {
    ("laser", "laser printer", "激光机"): 55,
    ("inkjet", "inkjet printer", "喷墨机"): 20,
    ("risograph", "riso", "速印机"): 120,
    ("plotter", "绘图仪"): TimeoutError("The plotter gave no reply within the time allowed."),
}
JOBS = {
    ("pj-614",): {"client": "Larkfield", "product": "poster", "copies": 40},
    ("pj-752",): {"client": "Tidewater", "product": "calendar", "copies": 25},
    ("pj-903",): {"client": "Qinghe", "product": "mug", "copies": 36},
}
CLIENTS = {
    ("larkfield",): "office@larkfield.example",
    ("tidewater",): "events@tidewater.example",
    ("qinghe", "青禾", "青禾书店"): "hello@qinghe.example",
}


class World:
    """The shop, fresh for each task."""

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.lookup_price,
            self.check_paper,
            self.check_printer_speed,
            self.find_job,
            self.lookup_client_email,
            self.check_clock,
        ]
        self.write_tools: list[Callable[..., Any]] = [self.purchase_paper, self.notify_client, self.arrange_courier]

    def lookup_price(self, product_name: str) -> float:
        """Looks up what we charge for a single copy of a printed product.

        :param product_name: a product, for example "poster"
        """
        return find(PRICES, product_name)

    def check_paper(self, paper_type: str) -> int:
        """Checks how many reams of a paper are in the storeroom.

        :param paper_type: a kind of paper, for example "matte"
        """
        return find(REAMS, paper_type)

    def check_printer_speed(self, machine: str) -> int:
        """Checks how many pages per minute one of our machines prints."""
        return find(SPEEDS, machine)

    def find_job(self, job_number: str) -> dict[str, Any]:
        """Finds a print job by its number, for example "PJ-100".

        Returns:
            A dict of client (who ordered it), product (what is printed) and copies (how many).
        """
        return find(JOBS, job_number)

    def lookup_client_email(self, client_name: str) -> str:
        """Looks up the email address of a client."""
        return find(CLIENTS, client_name)

    def check_clock(self) -> str:
        """Checks today's date and the time."""
        return "Thursday, October 11, 2029 at 3:25 PM"

    def purchase_paper(self, paper_type: str, reams: int) -> str:
        """Purchases reams of a paper from the mill."""
        find(REAMS, paper_type)
        self.writes.append(("purchase_paper", {"paper_type": paper_type, "reams": reams}))
        return "Purchase confirmed."

    def notify_client(self, email: str, content: str) -> str:
        """Emails a client.

        :param email: the client's email address
        :param content: the text of the email
        """
        self.writes.append(("notify_client", {"email": email, "content": content}))
        return "The email is on its way."

    def arrange_courier(self, parcel: str, collect_at: str) -> str:
        """Arranges for a courier to collect a parcel from the shop.

        :param parcel: what is being collected
        :param collect_at: the collection time, formatted YYYY-MM-DD HH:MM
        """
        self.writes.append(("arrange_courier", {"parcel": parcel, "collect_at": collect_at.replace("T", " ")}))
        return "Courier confirmed."


TASKS = [
    Task("single", "Hi, what are we charging for a banner at the moment?", 64),
    Task("single", "reams of kraft in the storeroom?", 18),
    Task("single", "Remind me how many pages a minute the risograph does.", 120),
    Task("single", "I can't read the label on PJ-752. What product is it meant to be?", "calendar"),
    Task("single", "work out (240 - 36) / 4 for me", 51),
    Task("single", "仓库里哑光纸还有几令？", 73),
    Task("chain", "A school would like 60 booklets for its concert. Could you price that up?", 270),
    Task("chain", "I'm invoicing PJ-614, what's the amount for the full run?", 340),
    Task("chain", "How many minutes will 880 pages take on the laser?", 16),
    Task("chain", "There's a query on PJ-752. Which email address do I write to?", "events@tidewater.example"),
    Task("chain", "Rush jobs are 30% extra. One banner, rush: how much?", 83.2),
    Task("chain", "The menus are going to eat 12 reams of glossy. What will be left afterwards?", 34),
    Task("chain", "A ream is 500 sheets, so how many sheets of recycled are we sitting on?", 16000),
    Task("chain", "PJ-903这一单总共该收客户多少钱？", 396),
    Task("fanout", "Market stall package is 1 banner and 6 posters. Total price please", 115),
    Task("fanout", "Insurance form asks for glossy, matte and kraft reams as a single total. What do I put?", 137),
    Task("fanout", "In pages per minute, what's the gap between the laser and the inkjet?", 35),
    Task("fanout", "How many copies are PJ-614 and PJ-903 between them?", 76),
    Task("fanout", "avg price over mug, calendar and booklet?", 9.5),
    Task("fanout", "做五本台历再加两个马克杯，一共多少钱？", 87),
    Task(
        "write",
        "Please go ahead and purchase 24 reams of recycled.",
        writes=[("purchase_paper", {"paper_type": "recycled", "reams": 24})],
    ),
    Task(
        "write",
        "Kraft should be at 60 reams before the holidays, so buy exactly what's lacking.",
        writes=[("purchase_paper", {"paper_type": "kraft", "reams": 42})],
    ),
    Task(
        "write",
        "Larkfield rang about our banner price. Drop them an email with it.",
        writes=[("notify_client", {"email": "office@larkfield.example", "content": "64"})],
    ),
    Task(
        "write",
        "The wedding invitations need a courier to collect them tomorrow, 11:15 am.",
        writes=[("arrange_courier", {"collect_at": "2029-10-12 11:15"})],
    ),
    Task(
        "write",
        "叫个快递，明天下午四点来取那箱海报。",
        writes=[("arrange_courier", {"collect_at": "2029-10-12 16:00"})],
    ),
    Task("recover", "Could you see how many reams of ivory there are?", 27),
    Task("recover", "有个社团想印六件卫衣，报个总价给我。", 174),
    Task("missing", "We'll need a courier for the Tidewater calendars."),
    Task("missing", "buy 10 reams of paper"),
    Task("missing", "Please email the client to say the proofs are done."),
    Task("missing", "光面纸不太够了，再买一批。"),
    Task("broken", "Someone wants 3 canvases of their dog. What would that run to?"),
    Task("broken", "Check the plotter's speed and email the figure to Tidewater."),
    Task("broken", "硫酸纸的库存帮我查一下。"),
]
