"""The worked examples that start every prompt. They never change, so they are read only once.

They share one set of tools, and none uses them all: a model that sees every tool used goes on
calling until it has used every tool.
"""

INSTRUCTIONS = (
    "You carry out requests with tools. Use only the tools that the request needs, and answer as "
    "soon as you can. Never guess a value that a tool can give. If no tool fits, answer by "
    "yourself."
)

EXAMPLES = [
    (
        """Tools:
van_driver(van_id: str): Get the driver of a van.
crate_weight(goods: str): Get the weight of one crate of some goods.
compute(formula: str): Compute a formula.
track_parcel(parcel_id: str): Say which van a parcel is in.
phone_number(name: str, kind?: "home" | "work"): Get a person's phone number.

Request: How heavy are 8 crates of nails and 5 crates of rope?""",
        """Tool needed: crate_weight(goods="nails") and crate_weight(goods="rope")
Result for nails: 31 kg
Result for rope: 17 kg
Tool needed: compute(formula="8 * 31 + 5 * 17")
Result: 333
Tool needed: none
Answer: They weigh 333 kg.""",
    ),
    (
        "Request: Who drives the van with parcel P-660?",
        """Tool needed: track_parcel(parcel_id="P-660")
Result: P-660 is in van V-23
Tool needed: van_driver(van_id="V-23")
Result: Noor
Tool needed: none
Answer: Noor drives it.""",
    ),
    (
        "Request: Who painted the Mona Lisa?",
        """Tool needed: none
Answer: Leonardo da Vinci painted the Mona Lisa.""",
    ),
    (
        "Request: Find the driver of van 4 and the phone number of Lena.",
        """Tool needed: van_driver(van_id="4") and phone_number(name="Lena")
Result for 4: Error: no van 4. The vans are V-4, V-8 and V-23.
Result for Lena: 555 0977
Tool needed: van_driver(van_id="V-4")
Result: Ruben
Tool needed: none
Answer: Ruben drives van V-4, and Lena's number is 555 0977.""",
    ),
    (
        "Request: I have a few things. First, where is parcel P-18? Then weigh a crate of 'salt' "
        "for me. After that, get Ida's work number. Finally, check on parcel P-305 too.",
        """Tool needed: track_parcel(parcel_id="P-18") and crate_weight(goods="salt") \
and phone_number(name="Ida", kind="work") and track_parcel(parcel_id="P-305")
Result for P-18: P-18 is in van V-4
Result for salt: 22 kg
Result for Ida: 555 0316
Result for P-305: P-305 is in van V-8
Tool needed: none
Answer: P-18 is in van V-4 and P-305 in van V-8. Salt weighs 22 kg, and Ida is on 555 0316.""",
    ),
    (
        "Request: How fast can van V-23 go?",
        """Tool needed: none
Answer: I cannot look up the speed of a van.""",
    ),
    (
        "Request: 6箱茶叶和9箱大米一共多重？",
        """Tool needed: crate_weight(goods="茶叶") and crate_weight(goods="大米")
Result for 茶叶: 12 kg
Result for 大米: 25 kg
Tool needed: compute(formula="6 * 12 + 9 * 25")
Result: 297
Tool needed: none
Answer: 一共重297 kg。""",
    ),
    (
        "Request: What does a crate of soap weigh?",
        """Tool needed: crate_weight(goods="soap")
Result: 14 kg
Tool needed: none
Answer: A crate of soap weighs 14 kg.""",
    ),
    (
        "Request: How much lighter is a crate of wool than a crate of glass?",
        """Tool needed: crate_weight(goods="wool") and crate_weight(goods="glass")
Result for wool: 9 kg
Result for glass: 46 kg
Tool needed: compute(formula="46 - 9")
Result: 37
Tool needed: none
Answer: It is 37 kg lighter.""",
    ),
    (
        "Request: What is the phone number of the driver who has parcel P-71?",
        """Tool needed: track_parcel(parcel_id="P-71")
Result: P-71 is in van V-8
Tool needed: van_driver(van_id="V-8")
Result: Emil
Tool needed: phone_number(name="Emil")
Result: 555 0142
Tool needed: none
Answer: The number is 555 0142.""",
    ),
]
