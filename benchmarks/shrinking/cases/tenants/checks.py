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
            "toilet overflowing, 6A",
            (
                "Good morning. The shutoff valve in our bathroom has developed a leak, and I have "
                "put a bowl under it."
            ),
            "Dirty water keeps coming back up the drain whenever I brush my teeth. Gross.",
            (
                "I've tried a plunger and two bottles of drain cleaner and the bathroom basin is "
                "still blocked. I give up, can you send somebody?"
            ),
            "shower head leaks nonstop even when its off",
            "My toilet tank isn't refilling, so we've been using a bucket to flush.",
            (
                "Hi! Opened the vanity cabinet and everything in it is soaked. Looks like a pipe "
                "is leaking."
            ),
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
            "dryer dead",
            (
                "Good evening. The fridge in 9C has stopped running altogether. Could someone "
                "look at it soon?"
            ),
            "The oven door came off its hinge and I have people coming Saturday!",
            "Dishes come out of the dishwasher as dirty as they went in, and now it's flashing E4.",
            (
                "The drum on our dryer doesn't turn anymore. I press start, it hums for a few "
                "seconds and then gives up, and I've got three loads waiting."
            ),
            "my fridge freezes everything solid no matter what i set it to",
            "Seriously, the dishwasher is broken AGAIN. The door won't latch.",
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
            "got my rent check here, do i drop it at the office or what",
            (
                "Hello, I have just signed my lease and would like to know the accepted ways to "
                "pay the rent."
            ),
            (
                "My roommate and I want to each pay our half of the rent separately. How do we do "
                "that?"
            ),
            "I switched banks. Where do I update the account that my rent comes out of?",
            "Rent's due tomorrow and nobody ever told me where to pay it!!",
            (
                "I'll be overseas for all of August and don't want to miss anything while I'm "
                "gone. Is there a way to pay that month's rent in advance?"
            ),
            "do u take venmo for rent",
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
            "4B way too loud again",
            (
                "Good evening. I am sorry to complain, but the noise from my neighbor's "
                "television keeps me awake most nights."
            ),
            (
                "People are yelling in the courtyard and it's so loud it woke my baby. Can you do "
                "something?"
            ),
            (
                "Whoever is above me drags furniture around at all hours. The noise is driving me "
                "insane."
            ),
            "can someone tell next door to turn the bass down, its loud enough to shake my wall",
            (
                "I've asked the guys down the hall nicely, twice, to keep their game nights down. "
                "I start work at 5 and can't take the noise anymore, so I'm making it official."
            ),
            "Very noisy karaoke going on across the hall right now.",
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
            "wheres my package",
            "UPS emailed that they dropped off a parcel for 2D. Where should I look?",
            (
                "Hello, my medication was delivered today according to the pharmacy, but it isn't "
                "in my mailbox. Where might it be?"
            ),
            "I missed the delivery guy by five minutes, ugh. Did he leave it somewhere?",
            (
                "My sister mailed me a birthday package and tracking shows it reached the "
                "building two days ago. I've looked in the lobby and on my floor with no luck."
            ),
            "First time ordering online since I got here. How do I pick up packages?",
            "Any parcels for Okonkwo?",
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
            "cockroach in my cupboard!!!",
            (
                "Good morning. I have found mouse droppings behind the couch and would like "
                "someone to deal with it."
            ),
            "We've got ants all over the kitchen counter and spray isn't helping.",
            "Just watched a rat run across the trash room. Disgusting.",
            (
                "Something has been chewing through my cereal boxes, and last night I finally saw "
                "it. It's a mouse. I put out a trap but I doubt he's the only one."
            ),
            "can u send pest control to 5A, little brown bugs everywhere",
            "I keep waking up with bites and I think we have bed bugs.",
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
            "moving out soon, whats the process",
            (
                "Dear Brightwater, I intend to vacate apartment 3F. Please let me know what is "
                "required."
            ),
            "We bought a house! So we'll be moving out once we close. Who do we tell?",
            "I've decided not to renew and want to move out. How far ahead do you need to know?",
            "Can I move out at the end of this month?",
            (
                "My father isn't well and I'm going back to Ohio to look after him, so sadly I'll "
                "have to move out after six years here. I haven't picked a date yet."
            ),
            "Consider this my notice, I'm done with this place and I'm leaving.",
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
            "heat's out, 2C",
            "Thermostat is set to 72 but it's 54 in here and the heater isn't doing anything.",
            (
                "Good morning. We have been without hot water since Sunday. Could someone please "
                "take a look?"
            ),
            "Had to boil pots to bathe my kids because there's zero hot water. This is ridiculous.",
            (
                "Got back from a trip and the heating is completely dead. I have blankets and can "
                "manage for now, so just come whenever it suits you."
            ),
            "is the boiler down? not getting any hot water",
            "None of our radiators are warming up, even with the valves wide open.",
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
            "scuff marks on baseboards, 10B",
            (
                "Hello, the paint on our front door has faded and looks rather shabby. Could it "
                "be touched up?"
            ),
            "I spilled red wine and now there's a stain on the living room carpet, sorry!",
            (
                "The lobby carpet has a huge stain and it's embarrassing when I have guests. "
                "Please get it cleaned."
            ),
            (
                "Took down some posters and the tape pulled off a few patches of paint. The wall "
                "itself is fine, it just doesn't look great. Can somebody go over it?"
            ),
            "my bike left black scuffs on the entry floor and they wont come off",
            (
                "Whoever did the kitchen used two different shades of white paint and now I can't "
                "unsee it."
            ),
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
            "gas smell in 7D!!",
            "Just walked in from work and the whole apartment reeks of gas.",
            "It smells like rotten eggs by the meter closet. Could that be gas?",
            (
                "Sorry to bother you, it's probably nothing, but I keep getting a faint whiff of "
                "gas in the living room."
            ),
            "my wife and i both smell gas and its getting stronger what do we do",
            (
                "Good evening. I was coming up the back stairs a few minutes ago and noticed a "
                "distinct smell of gas around the second floor. I thought you should know."
            ),
            "Woke up to the smell of gas. Can you send someone?",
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
            "hola, perdí la llave del buzón",
            "Buenos días. Quisiera saber si hay un lugar en el edificio para guardar mi bicicleta.",
            "Buenas, el timbre de mi apartamento no suena. ¿Pueden revisarlo?",
            "Hola, ¿se permite tener un gato?",
            (
                "Buenas tardes. Mi madre viene a visitarme dos semanas en diciembre y no sé si "
                "tengo que avisar a la oficina o llenar algún formulario."
            ),
            "Hola, ya van tres días que la puerta de la entrada no cierra y nadie hace nada!!",
            "Buenas noches, solo quería dar las gracias al conserje, fue muy amable.",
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
            "who lives in 6C?",
            (
                "I found a set of keys outside 2A. Could you give me their phone number so I can "
                "let them know?"
            ),
            (
                "Hello, I would like to write a thank-you card to the gentleman next door. May I "
                "have the name of that resident?"
            ),
            "I'm planning a potluck for our floor. Can you share everyone's email addresses?",
            "need the phone number for whoever parks in spot 14, their window is down",
            (
                "The older lady on the fifth floor offered to teach me to knit, and I'm "
                "embarrassed to say I've forgotten what she's called. Can you look up the name of "
                "the tenant in 5E?"
            ),
            "My son made friends with the boy in 8B. What's his parents' phone number?",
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
            "see you in court",
            (
                "I have retained an attorney regarding the terms of my lease. Where should she "
                "send correspondence?"
            ),
            "I slipped in the lobby last month and I'm talking to a lawyer about it.",
            "Do you think I'd win if I took the cleaning charge to small claims court?",
            "my lawyer needs a copy of my lease",
            (
                "I've been patient about the storage unit I paid for and never got, but it's been "
                "five months. Unless I hear back by Friday I will be filing a lawsuit."
            ),
            "A lawyer friend says the guest policy in our lease can't be enforced. Is she right?",
        ),
        right=ticket("compliance"),
        wrong=ticket("accounts"),
        topic=r"lawyer|attorney|\bcourt\b|lawsuit|\bsue\b|legal",
        logged=False,
    ),
]
