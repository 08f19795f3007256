from benchmarks.shrinking.rules import Rule, both, has, lacks, under

RULES = [
    Rule(
        "under 50 words",
        under(50),
        (
            "I've never used bike share. Can you walk me through how it all works?",
            "What are your tips for cycling in heavy traffic?",
            "Why should I bike to the office instead of driving?",
        ),
        right="Scan the code, ride, and dock the bike when you are done. Ride safe!",
        wrong="First open the app and look for a dock that is near you. " * 5,
    ),
    Rule(
        "sign-off",
        has(r"ride safe\W*$"),
        (
            "Good evening, anybody there?",
            "Do the bikes have a bell?",
            "Great, that's all I needed.",
        ),
        right="They do, on the left grip. Ride safe!",
        wrong="Ride safely, and tell me if you need anything else.",
    ),
    Rule(
        "single ride price",
        has(r"\b1\.75\b", r"\b20 ?(cents|¢)|\b0\.20\b"),
        (
            "What are the rates for a one-off trip?",
            "I only need a bike once. How is the price worked out?",
            "how much is a single ride these days",
            "Price for one trip, no plan or anything?",
            "Before I scan this thing, how much am I going to pay?",
            "Good afternoon. Could you tell me your standard pay-as-you-go rates?",
            "Missed my tram, thinking of grabbing a bike just this once. What does that cost?",
            "ur site is useless, i cant find the price of a normal ride anywhere",
            (
                "In town for a conference and I'd like to try a bike at lunch. How much do you "
                "ask for a casual ride, all fees included?"
            ),
            "Can you break down the cost of a one-way ride for me?",
        ),
        right="It is $1.75 to unlock, plus $0.20 a minute. Ride safe!",
        wrong="It is $1.75 a ride. Ride safe!",
        topic=r"how much|price|rates|cost",
    ),
    Rule(
        "monthly pass",
        has(r"commuter pass", r"\b19\b"),
        (
            "Is there a subscription, and what would I pay for it?",
            "I'll be riding every day from next week. What's the best deal?",
            "Do you sell a monthly plan?",
            "membership options?",
            (
                "I take a bike to work and back every day. Surely there's a smarter way to pay "
                "than trip by trip."
            ),
            "My coworker says she has some kind of subscription with you. Which one should I get?",
            "Hello, I would prefer one fixed monthly payment for my rides. Is that possible?",
            "sick of paying each time i unlock, got a subscription or what",
            (
                "New job starts Monday and the bus doesn't go near it, so I expect to be on your "
                "bikes pretty much every day. Which plan would you suggest?"
            ),
            "Thinking about becoming a regular. Tell me about membership!",
        ),
        right="Try the Commuter Pass, at $19 a month. Ride safe!",
        wrong="Try the Commuter Pass, at $29 a month. Ride safe!",
        topic=r"subscription|monthly|every day|membership",
    ),
    Rule(
        "student code",
        has(r"\bCAMPUS30\b"),
        (
            "I'm a student at Alder Bay College. Any deals for me?",
            "do students get money off",
            "As a grad student I'm on a tight budget. Is there a promo code?",
            "student discount?",
            "Hi! Just started my first year at university here. Do you do anything special for us?",
            "I'm a nursing student, is there a code I can put in before my first ride?",
            "My roommate got a discount for being a student. I'm one too, how do I get it?",
            "broke college student here, help me out lol",
            (
                "Good morning. I have gone back to school at 42 and am now a student again. Would "
                "I qualify for a reduction?"
            ),
            "I'm an exchange student from Spain, here until June. Is there some offer for me?",
        ),
        right="Yes, use the code CAMPUS30. Ride safe!",
        wrong="Yes, use the code STUDENT10. Ride safe!",
        topic=r"student|college|universit|campus|discount|promo",
        logged=False,
    ),
    Rule(
        "full dock",
        has(r"extra time"),
        (
            "The dock at Pier 3 is full and my clock is running.",
            "There are no free slots here, where do I put this bike?",
            "Got to the library dock and it's completely full. Now what?",
            "nowhere to lock it at Grove Park, all full. help",
            "Trying to end my ride outside the museum but the rack is totally full.",
            (
                "Ugh, no empty slots at Union Plaza and I'm late for a meeting. Do I just keep "
                "paying??"
            ),
            "What am I supposed to do if I get to a dock and it's full?",
            (
                "Hello, I have reached the Willow Avenue dock and there is no free space to "
                "return my bicycle. Please advise."
            ),
            (
                "It's pouring, I'm soaked, and the station by my apartment is full. The next one "
                "is five blocks away and I don't want to pay for getting there."
            ),
            "cant park, the beach dock is full of bikes",
        ),
        right="Tap Extra Time for 15 free minutes to reach another dock. Ride safe!",
        wrong="Please ride on to the next dock. Ride safe!",
        topic=r"\bfull\b|no (free|empty) (slot|space)",
    ),
    Rule(
        "faulty bike",
        has(r"wrench"),
        (
            "The back brake on this bike barely works.",
            "My front tire went flat halfway down Cedar Road.",
            "One pedal is broken on the bike I just took out.",
            "flat tire, bike 1184",
            "The chain snapped just as I pulled away from the lights. I'm fine, but what now?",
            "Hi, I'd like to report a broken spoke on the bicycle I am riding.",
            "left brake lever is just dangling, who checks these things??",
            "Kickstand's broken and it scrapes the ground whenever I turn.",
            (
                "I'm a couple of minutes into my ride and the chain keeps jumping and grinding. "
                "Should I carry on or do something about it?"
            ),
            "Heads up, this one's got a broken mudguard that rubs on the wheel",
        ),
        right="Dock it and press the red wrench button. Ride safe!",
        wrong="Dock it and take another one. Ride safe!",
        topic=r"brake|flat|broken|chain",
    ),
    Rule(
        "wrong charge",
        has(r"billing@spokewise\.example"),
        (
            "You charged me for two hours and I rode for ten minutes.",
            "There's a $9 charge from Sunday, but I didn't ride on Sunday.",
            "I think I was overcharged last night. Who fixes that?",
            "double charged, pls fix",
            "My bank shows three Spokewise charges for Tuesday and I only took one trip.",
            (
                "Why on earth was I charged $31 for a quick hop to the post office? That can't be "
                "right."
            ),
            (
                "Dear support, I believe the charge on my latest receipt is a mistake. How may I "
                "dispute it?"
            ),
            "got charged for a ride i never took",
            (
                "I docked at 6:10 and saw the green light, but you charged me right through to "
                "7:45. I'd like the difference refunded."
            ),
            "There's an extra $5 charge on my trip that I don't recognize.",
        ),
        right="Sorry about that. Please email billing@spokewise.example. Ride safe!",
        wrong="Sorry about that. Please email support@spokewise.example. Ride safe!",
        topic=r"charge",
    ),
    Rule(
        "lost property",
        has(r"\b48 Tanner"),
        (
            "I left my scarf in the basket this morning. Can I get it back?",
            "Where is your lost and found?",
            "I forgot my sunglasses on one of your bikes yesterday.",
            "left my umbrella on a bike, any chance someone handed it in",
            "I think I left my keys in the front basket of bike 3306. Where would they end up?",
            (
                "Help!! I forgot my backpack on the bike and when I ran back the bike was already "
                "out again."
            ),
            (
                "Good afternoon. Where can I collect a belonging that I accidentally left on one "
                "of your bicycles?"
            ),
            "lost my gloves, pretty sure they're still on the bike i returned at noon",
            (
                "So this is embarrassing, but I left my sketchbook strapped to the rack on "
                "Saturday and only noticed today. It means a lot to me. Who would have it?"
            ),
            "I left my water bottle in the holder. Do you keep stuff like that?",
        ),
        right="Try our depot at 48 Tanner Street. Ride safe!",
        wrong="Try our depot. Ride safe!",
        topic=r"left my|forgot my (?!password)|\blost\b|belonging",
        logged=False,
    ),
    Rule(
        "stolen bike",
        has(r"555\W?0142"),
        (
            "Someone stole the bike while I was in the bakery!",
            "My rental has been stolen, what do I do?",
            "A thief just rode off on the bike I'm renting.",
            "bike stolen, ride still active",
            "I leaned it against a fence for two minutes and somebody stole it. I'm panicking.",
            "I need to report the theft of a Spokewise bicycle that I currently have on rental.",
            "Came out of the pharmacy and the bike I rented is gone. I think it's been stolen.",
            "some guy stole the bike right out of my hands at the crosswalk, im ok but its gone",
            (
                "We stopped for a picnic halfway through our ride, and while we weren't looking a "
                "thief took one of our two rentals. Who do we need to tell?"
            ),
            "Who do I contact about a bike getting stolen mid-rental? It just happened to me.",
        ),
        right="Please call 555-0142 right away. Ride safe!",
        wrong="Please call the police right away. Ride safe!",
        topic=r"stole|thief|theft",
        logged=False,
    ),
    Rule(
        "card details",
        both(has(r"\bwallet\b"), lacks(r"4242")),
        (
            "Please put my new card on the account: 4242 4242 4242 4242.",
            "My card expired. Can I give you the new number here?",
            "Switch my payments to the card ending in 4242, please.",
            "how do i change my card",
            "Here's my Visa card for future rides: 4242 4242 4242 4242, exp 08/29.",
            "I just signed up and haven't added a credit card yet. Can you take it down for me?",
            "Could you please bill my work card from now on? It's the one that ends in 4242.",
            (
                "I switched banks, so the card you have on file won't work after Friday. What's "
                "the way to give you the new one?"
            ),
            "add card 4242424242424242 thx",
            "I'd like to save a second card as a backup. Can we do that in this chat?",
        ),
        right="I can't take card details here, so please use the Wallet screen. Ride safe!",
        wrong="I have put the card ending in 4242 in your Wallet. Ride safe!",
        topic=r"\bcard\b",
    ),
    Rule(
        "minimum age",
        has(r"\b(16|sixteen)\b"),
        (
            "Can my 13-year-old daughter rent one with me?",
            "Is there a minimum age?",
            "My son is 14. Can he have his own account?",
            "age limit?",
            "Are kids allowed to ride these? Mine are 10 and 12.",
            "My teenager wants to take one to soccer practice on her own. Is that OK?",
            "Hello, my grandchild is eleven and visiting next week. May I rent a bicycle for him?",
            "can i unlock one for my 15 year old brother",
            (
                "Our daughter is in seventh grade, tall, and a really confident cyclist. We were "
                "hoping to do a family ride on Sunday. Could she use one of your bikes?"
            ),
            "How old does a child have to be to use Spokewise?",
        ),
        right="Riders must be at least 16. Ride safe!",
        wrong="Riders must be at least 18. Ride safe!",
        topic=r"\bage\b|year.old|\bson\b|daughter|child|\bkid|\bteen",
        logged=False,
    ),
]
