"""The tools that the tasks are solved with: several small, unrelated sets. Model-written."""

import sqlite3
from contextlib import closing

import gofer
from gofer import ToolException

EFFECTS = []
"""What the tools that change something were asked to do."""


def _find(table, key, what):
    for name, value in table.items():
        if name.casefold() == str(key).strip().casefold():
            return value
    raise ToolException(f"There is no {what} {key!r}.")


def _did(*effect):
    EFFECTS.append([part.casefold() if isinstance(part, str) else part for part in effect])
    return "Done."


def find_book(title: str) -> dict:
    """Find a book in the library's catalogue."""
    books = {
        "Salt Roads": {"book_id": "BK-310", "pages": 412},
        "The Glass Orchard": {"book_id": "BK-775", "pages": 268},
        "Night Ferry": {"book_id": "BK-128", "pages": 195},
        "远山": {"book_id": "BK-902", "pages": 336},
    }
    return _find(books, title, "book called")


def get_borrower(book_id: str) -> str:
    """Say which member has borrowed a book."""
    loans = {"BK-310": "M-41", "BK-775": "M-87", "BK-128": "M-19", "BK-902": "M-87"}
    return f"On loan to member {_find(loans, book_id, 'book with the id')}."


def get_member(member_id: str) -> dict:
    """Get a member's name and branch."""
    members = {
        "M-41": {"name": "Odile", "branch": "Harbour"},
        "M-87": {"name": "Tariq", "branch": "Hillside"},
        "M-19": {"name": "Wanda", "branch": "Market"},
    }
    return _find(members, member_id, "member")


def closing_time(branch: str) -> str:
    """Say when a branch of the library closes today."""
    return _find({"Harbour": "18:30", "Hillside": "20:15", "Market": "16:45"}, branch, "branch")


def part_price(part: str) -> float:
    """Get the price of one piece of a part, in euros."""
    prices = {"hinge": 7, "bracket": 12, "handle": 19, "castor": 4.5, "铰链": 7, "把手": 19}
    return _find(prices, part.removesuffix("s"), "part")


def units_in_stock(part: str) -> int:
    """Count the pieces of a part in the warehouse."""
    stock = {"hinge": 340, "bracket": 85, "handle": 127, "castor": 66, "铰链": 340, "把手": 127}
    return _find(stock, part.removesuffix("s"), "part")


def flight_status(flight: str) -> str:
    """Get the gate and the destination of a flight."""
    flights = {"LX318": "gate 27, to Porto", "QF9": "gate 54, to Nairobi", "CA981": "gate 12"}
    return _find(flights, flight, "flight")


def hotel_rate(city: str) -> str:
    """Get the price of a night in our partner hotel in a city."""
    rates = {"Porto": 83, "Nairobi": 61, "Oslo": 149, "成都": 47, "Chengdu": 47}
    return f"{_find(rates, city, 'hotel in')} dollars a night"


def convert_money(amount: float, source: str, target: str) -> float:
    """Convert an amount between two currencies."""
    rates = {"USD": 1, "EUR": 0.8, "JPY": 150, "GBP": 0.5, "CNY": 7}
    if not {source, target} <= rates.keys():
        raise ToolException(f"Unknown currency. Use these codes: {', '.join(rates)}.")
    return round(amount / rates[source] * rates[target], 2)


def book_room(city: str, nights: int, guests: int) -> str:
    """Book a hotel room."""
    return _did("book_room", city, nights, guests)


def get_ticket(ticket_id: str) -> str:
    """Get the state of a support ticket."""
    if not ticket_id.startswith("TCK-"):
        raise ToolException(f"Ticket ids start with TCK-. Did you mean TCK-{ticket_id[-4:]}?")
    tickets = {"TCK-4410": "escalated", "TCK-2093": "resolved", "TCK-7781": "waiting"}
    return _find(tickets, ticket_id, "ticket")


def server_load(server: str) -> str:
    """Get the load of a server."""
    if server.casefold() == "atlas":
        raise ToolException("atlas was renamed to borealis. Ask for that.")
    return f"{_find({'borealis': 73, 'cygnus': 28}, server, 'server')} percent"


def team_size(team: str) -> int:
    """Count the people in a team."""
    teams = {"eng-platform": 17, "sales-emea": 9, "legal-ops": 4}
    if team not in teams:
        raise ToolException(f"No such team. The teams are: {', '.join(teams)}.")
    return teams[team]


def send_message(to: str, text: str) -> str:
    """Send a chat message to a colleague."""
    return _did("send_message", to, text.rstrip(".。"))


def set_light(room: str, on: bool) -> str:
    """Switch the light in a room on or off."""
    return _did("set_light", room, on)


def set_thermostat(room: str, degrees: int) -> str:
    """Set the temperature that a room is heated to."""
    return _did("set_thermostat", room, degrees)


def read_humidity(room: str) -> str:
    """Measure the humidity in a room."""
    return f"{_find({'cellar': 81, 'kitchen': 46, 'attic': 33}, room, 'room')}%"


def lock_door(door: str) -> str:
    """Lock a door."""
    return _did("lock_door", door)


def unlock_door(door: str) -> str:
    """Unlock a door."""
    return _did("unlock_door", door)


def start_timer(minutes: int) -> str:
    """Start a kitchen timer."""
    return _did("start_timer", minutes)


def play_music(genre: str) -> str:
    """Play music of a genre."""
    return _did("play_music", genre)


def battery_level() -> str:
    """Say how full the home battery is."""
    return "64%"


def water_used_today() -> str:
    """Say how much water the house has used today."""
    return "212 litres"


def add_to_shopping_list(item: str) -> str:
    """Put an item on the shopping list."""
    return _did("add_to_shopping_list", item)


SCHOOL = """
CREATE TABLE teachers (id INTEGER PRIMARY KEY, name TEXT, subject TEXT);
CREATE TABLE pupils (
    id INTEGER PRIMARY KEY, name TEXT, age INTEGER, teacher_id INTEGER REFERENCES teachers(id)
);
INSERT INTO teachers VALUES (1, 'Ibsen', 'music'), (2, 'Okafor', 'physics'), (3, 'Lund', 'art'),
    (4, 'Moreau', 'history'), (5, 'Sato', 'chemistry');
INSERT INTO pupils VALUES (1, 'Ana', 12, 1), (2, 'Bo', 14, 2), (3, 'Cleo', 13, 2),
    (4, 'Dev', 15, 3), (5, 'Eli', 12, 1), (6, 'Farah', 17, 4), (7, 'Gus', 16, 5),
    (8, 'Hana', 11, 3), (9, 'Ivo', 14, 4), (10, 'Jun', 13, 2), (11, 'Kit', 16, 1);
"""
CONFIG = {
    "service": {"name": "ledger", "version": "4.7", "maintainer": "Priya"},
    "database": {"host": "db.internal", "port": 6432, "pool": {"size": 24, "timeout": 35}},
    "regions": [{"name": "north", "replicas": 3}, {"name": "south", "replicas": 8}],
}


def shell(folder):
    (folder / "log.txt").write_text("".join(f"entry {n}\n" for n in range(37)))
    (folder / "motto.txt").write_text("Measure twice\n")
    return [gofer.ShellTool(folder, needs_approval=False)]


def sql(folder):
    with closing(sqlite3.connect(folder / "school.db")) as database:
        database.executescript(SCHOOL)
    database = gofer.SQLDatabase.from_uri(f"sqlite:///{folder}/school.db")
    return gofer.SQLDatabaseToolkit(db=database).get_tools()


# Each makes its tools, given an empty folder.
TOOLSETS = {
    "library": lambda _: [find_book, get_borrower, get_member, closing_time, gofer.calculator],
    "warehouse": lambda _: [part_price, units_in_stock, gofer.calculator],
    "travel": lambda _: [flight_status, hotel_rate, convert_money, book_room, gofer.calculator],
    "office": lambda _: [get_ticket, server_load, team_size, send_message],
    "home": lambda _: [
        *(set_light, set_thermostat, read_humidity, lock_door, unlock_door, start_timer),
        *(play_music, battery_level, water_used_today, add_to_shopping_list, gofer.calculator),
    ],
    "shell": shell,
    "sql": sql,
    "json": lambda _: gofer.JsonToolkit(spec=gofer.JsonSpec(dict_=CONFIG)).get_tools(),
}
