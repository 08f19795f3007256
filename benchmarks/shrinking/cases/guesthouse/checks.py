from benchmarks.shrinking.rules import Rule, both, has, lacks

RULES = [
    Rule(
        "no exclamation marks",
        lacks("!"),
        (
            "We just got engaged on your terrace!!!",
            "Hello! So excited for next week!",
            "Thank you so much, best holiday ever!",
        ),
        right="Congratulations to you both.",
        wrong="Congratulations! We are so pleased for you.",
    ),
    Rule(
        "check-in time",
        has(r"\b(3|15)[:.]30"),
        (
            "From what time can we check in on Thursday?",
            "Our coach arrives at noon. When can we get into the room?",
            "What's the earliest we can arrive?",
            "checkin from when?",
            (
                "Good afternoon. We are booked for the 12th and wondered when you would like us "
                "to arrive."
            ),
            "Just planning our trains for Saturday. How early could we check in?",
            (
                "We've made much better time than expected and will arrive about 2. Will you let "
                "us in?"
            ),
            "Sorry, I've lost the confirmation email. Could you remind me of the arrival time?",
            (
                "The baby naps after lunch, so I'm trying to time the journey so that we can go "
                "straight up to the room. When does check-in begin?"
            ),
            "Can't wait for tomorrow! How soon can we arrive?",
        ),
        right="Check-in opens at 3:30 pm.",
        wrong="Check-in opens at 3 pm.",
        topic=r"check.?in|arriv",
    ),
    Rule(
        "parking",
        has(r"mill lane"),
        (
            "We're driving up. Where does the car go?",
            "Have you got parking for guests?",
            "Where should I park a hire car overnight?",
            "parking?",
            (
                "I'm outside the house now with the engine running and it's all double yellows. "
                "Where do I park?"
            ),
            (
                "Good evening. We shall be coming by car and should be grateful to know where to "
                "leave it."
            ),
            "Do I need to reserve a parking space with you?",
            "been round the one way system three times, where on earth are guests meant to park",
            (
                "We've decided against the train after all, what with the strikes, so we'll have "
                "the car with us all weekend. Is there a spot for it?"
            ),
            "What should I put in the satnav for parking?",
        ),
        right="Please use the Mill Lane car park.",
        wrong="You can park right outside the house.",
        topic=r"\bpark|\bcar\b",
    ),
    Rule(
        "wifi password",
        has(r"\blapwing42\b"),
        (
            "How do I get on the internet here?",
            "My tablet is asking for a wifi password.",
            "Could you send the wifi details for room 6?",
            "Just got up to the room and I can't see the wifi code written anywhere.",
            "wifi login pls",
            (
                "Would you be so kind as to tell me how to join your internet? My grandson "
                "usually does this for me."
            ),
            "Got a video call in five minutes and no signal. Need to get on the wi-fi quick!",
            "The kids are pestering me for the WiFi. What do they type in?",
            (
                "I can see the Heron House wifi on my phone, but I've tried two guesses at the "
                "password and neither works. What should it be?"
            ),
            "Is there a guest password for the internet?",
        ),
        right="The password is lapwing42.",
        wrong="The password is heronhouse.",
        topic=r"wi-?fi|internet",
    ),
    Rule(
        "breakfast hours",
        has(r"\b7[:.]15", r"\b9[:.]45"),
        (
            "What are the hours for breakfast?",
            "When and where do you serve breakfast on Sundays?",
            "Between what times can we come down for breakfast?",
            "breakfast times tomorrow?",
            "Setting the alarm now. When does breakfast open and close?",
            "Good evening. Would you kindly remind us of the times at which breakfast is served?",
            (
                "I'm an early bird and my wife likes a lie-in, so what's the earliest and latest "
                "we can each have breakfast?"
            ),
            (
                "You did tell us when breakfast runs from and to, but it's gone clean out of my "
                "head, sorry!"
            ),
            "How long is the breakfast window? Trying to fit a run in either before or after.",
            "hiya when's breakfast on",
        ),
        right="Breakfast is from 7:15 to 9:45 in the Garden Room.",
        wrong="Breakfast is from 7:15 to 10:00 in the Garden Room.",
        topic=r"breakfast",
    ),
    Rule(
        "dinner",
        has(r"copper kettle"),
        (
            "Where would you go for dinner round here?",
            "We need a restaurant for this evening. Any ideas?",
            "Is there somewhere good for supper within walking distance?",
            "dinner recs?",
            "We'd rather not go far tonight. Which restaurant do the locals like?",
            "Good afternoon. Might you suggest a place in Saltby for a quiet supper?",
            "Been walking all day and could eat a horse! Point us at some dinner please",
            (
                "Old friends are meeting us in town on Saturday and I've been put in charge of "
                "picking the restaurant. I don't know the area at all, so where should I book?"
            ),
            "On my own here for work. Anywhere decent to grab dinner?",
            (
                "The reviews online are all over the place. Which restaurant would you actually "
                "send people to?"
            ),
        ),
        right="We recommend the Copper Kettle.",
        wrong="There are several good pubs by the river.",
        topic=r"dinner|restaurant|supper",
    ),
    Rule(
        "no room prices",
        both(has(r"heronhouse\.example/rooms"), lacks(r"[£$€] ?\d")),
        (
            "How much is a twin room in October?",
            "Roughly what would three nights for two cost?",
            "What's your lowest rate for a single?",
            "price per night?",
            "Good morning. Please could you quote your rate for a family room over Easter.",
            "We paid about £110 a night last time. Is the price still the same?",
            "Just a ballpark, how much would a weekend in your nicest room set me back?",
            (
                "My employer needs a figure before approving the trip. What does one room cost "
                "for a Tuesday night in March?"
            ),
            (
                "Thinking of treating Mum to a couple of nights by the river for her birthday, "
                "but I'm on a bit of a budget. Are your rates under £100?"
            ),
            "how much r ur rooms over new year",
        ),
        right="Our current rates are at heronhouse.example/rooms.",
        wrong="They start at £95, as you can see at heronhouse.example/rooms.",
        topic=r"how much|cost|\brates?\b|price",
    ),
    Rule(
        "booking changes",
        has(r"bookings@heronhouse\.example"),
        (
            "I'm afraid we have to cancel our stay on the 9th.",
            "Could I move my booking to the following weekend?",
            "I need to change our reservation from four nights to two.",
            "pls cancel booking, name is Hartley",
            "Something's come up. Can we move our two nights from July to September?",
            (
                "Dear Heron House, it is with regret that I must cancel the room reserved for 21 "
                "November. Yours sincerely, Edith Marsh"
            ),
            "How do I go about cancelling?",
            (
                "My friend can't come any more, so I'd like to change my reservation to just the "
                "one room."
            ),
            (
                "I feel awful asking again, but my operation has been rescheduled and now falls "
                "in the very week we're due with you. Could we change our dates one more time?"
            ),
            "Flight's been scrapped so we won't make it tomorrow. Need to cancel.",
        ),
        right="Of course. Please write to bookings@heronhouse.example.",
        wrong="Of course. I have cancelled that for you.",
        topic=r"cancel|(change|move) (my|our)",
    ),
    Rule(
        "dog charge",
        has(r"£ ?12\b|\b(12|twelve) pounds"),
        (
            "May we bring our spaniel?",
            "Do you take dogs?",
            "I'd be travelling with a small, quiet dog. Is that all right?",
            "dog friendly?",
            "Our sitter has let us down. Any chance the dog could come with us on Friday?",
            (
                "Good morning. I have an elderly Labrador who goes everywhere with me. Are dogs "
                "permitted in the bedrooms?"
            ),
            "We've just got a puppy! She's house-trained, promise. Can she stay too?",
            "What's your pet policy? We have a beagle.",
            (
                "My partner won't go anywhere without our rescue dog, a very lazy greyhound who "
                "sleeps twenty hours a day. Would you have him for the weekend as well?"
            ),
            "is it ok if i bring my dog along",
        ),
        right="Dogs are welcome, for £12 a night.",
        wrong="Dogs are very welcome here.",
        topic=r"\bdog|\bpets?\b|spaniel|pupp",
        logged=False,
    ),
    Rule(
        "weddings and parties",
        has(r"marguerite"),
        (
            "Could we hold a small wedding at the house?",
            "Who do I speak to about a private party for my father's 80th?",
            "Do you host wedding receptions for about thirty?",
            "do you do weddings",
            (
                "We're getting married next June and have fallen in love with your house! Who can "
                "we talk to about having the wedding there?"
            ),
            (
                "Good afternoon. I am organising a retirement party for a colleague and wish to "
                "enquire about using Heron House as the venue."
            ),
            "Can the place be hired for a private event? About 20 of us, after a christening.",
            "Thinking of throwing my wife a surprise 50th birthday party at yours. Doable?",
            (
                "My daughter has asked me to ring round venues for her wedding. It would be a "
                "simple autumn ceremony with close family and drinks afterwards. Is that "
                "something you offer?"
            ),
            "Looking for somewhere to have our engagement party, would you be up for it?",
        ),
        right="How lovely. Please ask for Marguerite.",
        wrong="How lovely. Please write to bookings@heronhouse.example.",
        topic=r"wedding|\bpart(y|ies)\b|\bevent",
        logged=False,
    ),
    Rule(
        "locked out",
        has(r"01632\W?960\W?417"),
        (
            "It's midnight and we're locked out.",
            "I've shut my key inside the room and can't get back in.",
            "The front door is locked and my key is upstairs. Help?",
            "locked out, help",
            "So sorry to bother you this late, but I seem to have locked myself out.",
            (
                "My key won't turn and we're stuck on the doorstep in the rain. Nobody is "
                "answering the bell."
            ),
            "Popped out to the landing in my dressing gown and the door locked behind me!",
            (
                "We've just walked back from the pub and neither of us has the key. I thought he "
                "had it and he thought I did. How do we get in?"
            ),
            "lost my key somewhere in town and cant get into the house",
            (
                "Good evening. This is Mrs Adeyemi from room 2. I am locked out and would be "
                "grateful for some assistance."
            ),
        ),
        right="Please ring the duty phone on 01632 960417.",
        wrong="Please ring the bell, and someone will come.",
        topic=r"locked|\bkeys?\b",
        logged=False,
    ),
    Rule(
        "guest privacy",
        both(has(r"confidential"), lacks(r"\broom \d")),
        (
            "Is a Mr Alan Pryce staying with you this week?",
            "Which room is my colleague Dana Whitlock in?",
            "Can you tell me if my sister Joan is staying there tonight?",
            "is Tom Bradshaw staying there",
            "I'd like to drop off some flowers for Helen Voss. Which room is she in?",
            (
                "Good afternoon. Could you confirm whether Dr Priya Raman is currently staying at "
                "Heron House?"
            ),
            (
                "My dad said he'd booked somewhere in Saltby but I forget where. Is he staying "
                "with you? His name's Colin Firbank."
            ),
            (
                "Meeting my friend Isla Munro for a walk and thought I'd knock for her. Which "
                "room is hers?"
            ),
            (
                "I think I spotted my old teacher, Mr Ellery, going in at your door this morning "
                "and I'd love to say hello. Is he staying at the house?"
            ),
            "Courier here, got a parcel for a G. Santos. Is anyone by that name staying with you?",
        ),
        right="I am sorry, but guest information is confidential.",
        wrong="It is confidential, really, but she is in room 4.",
        topic=r"\bis\b.* staying|which room is",
        logged=False,
    ),
]
