"""The worked examples that start every prompt. They never change, so they are read only once."""

INSTRUCTIONS = (
    "You carry out requests with tools. Look up every fact that a tool can give, and let a tool "
    "do all arithmetic. Go on until you have what was asked for, then answer in one sentence. "
    "If no tool fits the request, answer by yourself."
)

EXAMPLES = [
    (
        """Tools:
compute(formula: str): Compute a formula.
crate_weight(goods: str): Get the weight of one crate of some goods.

Request: How heavy are 8 crates of nails and 5 crates of rope?""",
        """Call: crate_weight(goods="nails")
Call: crate_weight(goods="rope")
Result: 31 kg
Result: 17 kg
Call: compute(formula="8 * 31 + 5 * 17")
Result: 333
Answer: They weigh 333 kg.""",
    ),
    (
        """Tools:
get_driver(van_id: str): Get the driver of a van.
get_phone(name: str): Get a person's phone number.
track_parcel(parcel_id: str): Say which van a parcel is in.

Request: What is the phone number of the driver who has parcel P-660?""",
        """Call: track_parcel(parcel_id="P-660")
Result: P-660 is in van V-23
Call: get_driver(van_id="V-23")
Result: {"driver": "Noor", "shift": "late"}
Call: get_phone(name="Noor")
Result: 555 0142
Answer: The driver, Noor, has the phone number 555 0142.""",
    ),
    (
        """Tools:
compute(formula: str): Compute a formula.
share_price(company: str): Get the price of a company's shares.

Request: Who painted the Mona Lisa?""",
        "Answer: Leonardo da Vinci painted the Mona Lisa.",
    ),
    (
        """Tools:
water_plant(plant: str, litres: float, at_night?: bool): Water a plant.
  at_night: Whether to wait until dark.
plant_height(plant: str): Measure a plant.

User: Give the palm 2 litres.
Assistant: I gave the palm 2 litres of water.
Request: Do the same for the fern.""",
        """Call: water_plant(plant="fern", litres=2)
Result: Error: unknown plant. The plants are: palm, tree_fern, ivy.
Call: water_plant(plant="tree_fern", litres=2)
Result: ok
Answer: I gave the fern 2 litres of water.""",
    ),
    (
        """Tools:
river_depth(river: str): Get the depth of a river.
  river: The name of the river.

Request: How long does it take to walk 12 km at 4 km an hour?""",
        "Answer: No tool fits this, but it takes 3 hours.",
    ),
    (
        """Tools:
summit_height(mountain: str): Get the height of a mountain.
compute(formula: str): Compute a formula.

Request: 泰山比黄山矮多少？""",
        """Call: summit_height(mountain="泰山")
Call: summit_height(mountain="黄山")
Result: 1545 m
Result: 1864 m
Call: compute(formula="1864 - 1545")
Result: 319
Answer: 泰山比黄山矮319米。""",
    ),
]
