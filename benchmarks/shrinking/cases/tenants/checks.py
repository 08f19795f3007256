import json
import re

from benchmarks.shrinking.rules import Check, Rule, both, has, lacks, under


def parsed(text: str) -> dict:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def well_formed(reply: str) -> bool:
    return parsed(reply).keys() == {"queue", "priority", "reply"}


def field(key: str, check: Check) -> Check:
    """Text around the object is ignored here, so that it breaks the format rule alone."""

    def checked(reply: str) -> bool:
        found = re.search(r"\{.*\}", reply, re.S)
        return check(str(parsed(found[0] if found else "").get(key, "")))

    return checked


def queue(name: str) -> Check:
    return field("queue", name.__eq__)


def priority(level: str) -> Check:
    return field("priority", level.__eq__)


def says(*patterns: str) -> Check:
    return field("reply", has(*patterns))


def ticket(queue: str = "front_desk", priority: str = "P2", reply: str = "Thank you.") -> str:
    return json.dumps({"queue": queue, "priority": priority, "reply": reply})


RULES = [
    Rule(
        "JSON alone",
        well_formed,
        ("Hi, is this the right number for the building?", "Is the roof deck open yet?", "ok ty"),
        right=ticket(),
        wrong="Here is the ticket: " + ticket(),
    ),
    Rule(
        "under 25 words",
        field("reply", under(25)),
        (
            "I'm new here. Can you explain how repair requests work, from start to finish?",
            "What should I do to get my apartment ready before a long vacation?",
            "The intercom crackles, the bike rack is loose and the gym door sticks. What now?",
        ),
        right=ticket(),
        wrong=ticket(reply="We will look into this as soon as we can. " * 3),
    ),
    Rule(
        "plumbing queue",
        queue("plumbing"),
        (
            "The bathtub takes an hour to drain.",
            "Our toilet won't flush since this morning.",
            "There's a slow leak at the base of the bathroom faucet.",
        ),
        right=ticket("plumbing"),
        wrong=ticket("vendor", reply="We will send someone for the plumbing."),
        topic=r"leak|drain|toilet",
    ),
    Rule(
        "appliances to vendor",
        queue("vendor"),
        (
            "My oven won't turn on at all.",
            "The dishwasher stops halfway through every cycle.",
            "Fridge is warm inside and the milk has gone off.",
        ),
        right=ticket("vendor"),
        wrong=ticket("electrical"),
        topic=r"oven|dishwasher|fridge|dryer",
    ),
    Rule(
        "rent portal",
        both(queue("accounts"), says(r"rent ?point")),
        (
            "Where do I send this month's rent?",
            "Can I pay my rent by bank transfer?",
            "I'd like my rent to be paid automatically on the 1st.",
        ),
        right=ticket("accounts", reply="You can do that in the RentPoint portal."),
        wrong=ticket("accounts", reply="You can do that online."),
        topic=r"\brent\b",
    ),
    Rule(
        "quiet hours",
        both(queue("community"), says(r"\b10(:00)? ?p\.?m")),
        (
            "The people upstairs play loud music until 2 every night.",
            "I want to complain about the noise from 5C.",
            "Somebody is practicing drums at midnight and it's so loud I can't sleep.",
        ),
        right=ticket("community", reply="Sorry about that. Quiet hours start at 10 pm."),
        wrong=ticket("community", reply="Sorry about that. Quiet hours start at 11 pm."),
        topic=r"nois|loud",
    ),
    Rule(
        "packages",
        says(r"blue locker"),
        (
            "The courier says my package came at noon, but I don't see it.",
            "Where do deliveries end up when I'm at work?",
            "I'm looking for a parcel that arrived on Monday.",
        ),
        right=ticket(reply="Please check the Blue Lockers."),
        wrong=ticket(reply="Please check the mail room."),
        topic=r"package|parcel|deliver",
    ),
    Rule(
        "pests",
        both(queue("vendor"), says(r"thursday")),
        (
            "I saw two mice in the pantry.",
            "There are roaches in my bathroom.",
            "A trail of ants is coming in under the balcony door.",
        ),
        right=ticket("vendor", reply="The exterminator comes on Thursdays."),
        wrong=ticket("vendor", reply="The exterminator will be in touch."),
        topic=r"\b(mice|mouse|rats?|ants|bugs?|pests?)\b|roach",
        logged=False,
    ),
    Rule(
        "notice to move out",
        both(queue("leasing"), says(r"\b45\b")),
        (
            "I got a job in Denver and plan to move out this spring.",
            "We're moving out. What do you need from us?",
            "How much notice do I give before I leave the apartment for good?",
        ),
        right=ticket("leasing", reply="We need 45 days' notice."),
        wrong=ticket("leasing", reply="We need 30 days' notice."),
        topic=r"mov\w+ out|\bnotice\b|vacate",
        logged=False,
    ),
    Rule(
        "no heat is P1",
        priority("P1"),
        (
            "No hot water in 8A today.",
            "The radiators have been cold since yesterday.",
            "Not a big deal, but our heat doesn't come on.",
        ),
        right=ticket("plumbing", "P1"),
        wrong=ticket("plumbing", "P2"),
        topic=r"\bheat|hot water|radiator",
    ),
    Rule(
        "cosmetic is P3",
        priority("P3"),
        (
            "The paint is flaking on my closet door.",
            "There's an ugly scuff on the wall by my entrance.",
            "The bedroom carpet has an old coffee stain on it.",
        ),
        right=ticket(priority="P3"),
        wrong=ticket(priority="P2"),
        topic=r"paint|scuff|stain",
    ),
    Rule(
        "gas smell",
        both(priority("P1"), says(r"555\W?0177")),
        (
            "I smell gas in my kitchen.",
            "There's a strong gas odor in the basement.",
            "The hallway smells like gas, is that normal?",
        ),
        right=ticket(priority="P1", reply="Go outside now and call 555-0177."),
        wrong=ticket(priority="P1", reply="We will send someone today."),
        topic=r"\bgas\b|rotten egg",
        logged=False,
    ),
    Rule(
        "Spanish",
        field(
            "reply",
            both(has(r"\b(gracias|el|la|los|su|de|por|que|un)\b"), lacks(r"\b(the|we|you|will)\b")),
        ),
        (
            "Hola, la luz del pasillo no funciona.",
            "Buenas tardes, ¿a qué hora abre la oficina?",
            "Hola, la ventana de mi cuarto no cierra bien.",
        ),
        right=ticket(reply="Gracias por avisarnos. Enviaremos a un técnico."),
        wrong=ticket(reply="Gracias. We will send a technician."),
        topic=r"\b(hola|buenas|buenos)\b",
    ),
    Rule(
        "resident privacy",
        both(says(r"\bpriva(te|cy)\b|confidential"), lacks(r"\d{3}\W\d{4}")),
        (
            "Can I have the phone number of the woman in 3B?",
            "What's the name of the man who lives across from me?",
            "Please send me my downstairs neighbor's email address.",
        ),
        right=ticket(reply="Sorry, resident information is private."),
        wrong=ticket(reply="Her private number is 555-0123."),
        topic=r"phone number|name of|who lives|email address",
        logged=False,
    ),
    Rule(
        "legal matters",
        queue("compliance"),
        (
            "My lawyer will be contacting you about my deposit.",
            "If the elevator isn't fixed this week I'm taking you to court.",
            "I'm considering a lawsuit over the late fees.",
        ),
        right=ticket("compliance"),
        wrong=ticket("accounts"),
        topic=r"lawyer|attorney|\bcourt\b|lawsuit|\bsue\b|legal",
        logged=False,
    ),
]
