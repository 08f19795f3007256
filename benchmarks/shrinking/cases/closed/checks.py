from benchmarks.shrinking.rules import Rule, both, has, lacks, under

RULES = [
    Rule(
        "under 50 words",
        under(50),
        (
            "Can you explain double-entry bookkeeping to me?",
            "What's the difference between cash and accrual accounting?",
            "How should I handle a client who always pays late?",
        ),
        right="Each transaction is recorded twice, once as a debit and once as a credit.",
        wrong="There are a good many things to think about in this area. " * 5,
    ),
    Rule(
        "no Markdown",
        lacks(r"(?m)^\s*([-*•]|\d+[.)]|#+)\s|\*\*"),
        (
            "What are the main things that every invoice should include?",
            "What are the steps for closing my books at month end?",
            "Any tips for keeping receipts organized?",
        ),
        right="Include your name, the date, the work done and the amount due.",
        wrong="Include these:\n1. Your name\n2. The date",
    ),
    Rule(
        "sign-in help",
        has(r"ledgerleaf\.example/reset"),
        (
            "I can't remember my password for the life of me.",
            "It won't let me sign in on my new laptop.",
            "My password keeps getting rejected.",
            "cant log in",
            "Good afternoon. I appear to have mislaid my password and would like to regain access.",
            "Tried every password I've ever used and none of them work. Argh.",
            "Haven't opened Ledgerleaf since March and now I have no idea what my login was.",
            (
                "My browser always filled in the password for me, then I cleared everything last "
                "night, and of course I never wrote it anywhere. How do I get back in?"
            ),
            "Why can't I sign in?? It just bounces me back to the same screen.",
            "hey, blanking on my password, can u help",
        ),
        right="You can choose a new one at ledgerleaf.example/reset.",
        wrong="Click Forgot Password on the sign-in page.",
        topic=r"password|sign in|log ?in",
    ),
    Rule(
        "exports",
        has(r"data vault"),
        (
            "Where can I export all of last year's records?",
            "I'd like to download a backup of my books.",
            "Is there a way to export my expenses to a spreadsheet?",
            "export button, where?",
            "Hello, I would like to download my complete transaction history. How is that done?",
            (
                "My business partner wants our client list and payment records as a file. How can "
                "I export them?"
            ),
            (
                "Been clicking around for twenty minutes trying to download my own data. Where "
                "have you hidden it?"
            ),
            "need to export the ledger for jan thru june",
            (
                "I'm applying for a mortgage and the lender has asked for two years of income "
                "records. Is there somewhere I can download those so I can pass them on?"
            ),
            "Can I download all my paid invoices to keep on my own hard drive?",
        ),
        right="Go to Settings and open Data Vault.",
        wrong="Go to Settings and choose Export.",
        topic=r"export|download",
    ),
    Rule(
        "bank feed",
        has(r"\bre-?link"),
        (
            "My bank transactions stopped coming in on Tuesday.",
            "The checking account hasn't synced for a week.",
            "Why is my bank feed stuck on the 3rd?",
            "bank sync broken",
            (
                "Good morning. No new bank transactions have appeared in my books since the 18th, "
                "although there have been several."
            ),
            (
                "A client paid me four days ago. It's on my bank's website but still hasn't "
                "synced over here, and neither has anything since."
            ),
            "My bank feed has died again. How do I get it going?",
            "Chase used to sync every night and now it just doesn't.",
            (
                "I went in to reconcile and realized that three weeks of bank transactions are "
                "missing. They always used to show up on their own, and I haven't touched any "
                "settings."
            ),
            "it says last synced 12 days ago next to my savings account, how do i fix that",
        ),
        right="Click Relink on the Banking page.",
        wrong="Try refreshing the Banking page.",
        topic=r"bank (feed|transactions)|sync",
    ),
    Rule(
        "repeat billing",
        has(r"auto-?pilot"),
        (
            "I bill one client the same amount every month. Can that happen by itself?",
            "How do I make an invoice recurring?",
            "Can this invoice go out every week on a schedule?",
            "recurring invoices?",
            "I walk the same dog every week for the same fee. Can the invoice send itself?",
            (
                "Hello, I would like invoice 1042 to be reissued to the customer automatically "
                "every month. Is that possible?"
            ),
            (
                "So tired of copying last month's invoice and changing the date. Can't I just "
                "schedule it to repeat?"
            ),
            (
                "Just landed my first retainer! How do I get the same bill to go out on the 15th "
                "of every month?"
            ),
            (
                "I host websites for a few local shops, and each gets an identical invoice once a "
                "year. I forgot two of them last time, so I'd like to put them on a schedule."
            ),
            "can i make a bill recurring every 2 wks",
        ),
        right="Yes, turn on Autopilot for that invoice.",
        wrong="Yes, choose Recurring on that invoice.",
        topic=r"recurring|every (month|week)|schedule",
    ),
    Rule(
        "outage",
        has(r"status\.ledgerleaf\.example"),
        (
            "Is Ledgerleaf down? Nothing loads.",
            "The app is painfully slow this afternoon.",
            "Your whole site seems to be down for my team.",
            "app down?",
            (
                "Good morning. Ledgerleaf is extremely slow for me, while other websites are "
                "fine. Is there a problem at your end?"
            ),
            'All I get is "Bad Gateway" on every page. Are you guys down?',
            "Why is everything so slow?! I click and then wait a full minute.",
            "anyone else reporting an outage or is it just me",
            (
                "I set aside this evening to catch up on paperwork, but the dashboard keeps "
                "timing out on both my laptop and my tablet. It looks like the service has gone "
                "down."
            ),
            "You've been down for half an hour now. When will it be back?",
        ),
        right="Sorry about that. Please check status.ledgerleaf.example.",
        wrong="Sorry about that. Please clear your cache.",
        topic=r"\bdown\b|slow|outage",
    ),
    Rule(
        "API limit",
        has(r"\b120\b"),
        (
            "What's the rate limit on your API?",
            "How many API calls can my script make before it's throttled?",
            "I'm building an integration. Are API requests capped?",
            "api limits?",
            "I'm getting 429s from your API. What's the ceiling?",
            (
                "Hello, I am the developer for one of your customers. Could you confirm how many "
                "requests we may send per minute?"
            ),
            (
                "Writing a throttle for our API client. What number should I set it to so we stay "
                "within your limit?"
            ),
            (
                "We need to push about 8,000 invoices in through the API overnight, and I'd "
                "rather not get blocked halfway. How fast am I allowed to go?"
            ),
            "your docs dont say what the rate limit is anywhere, kinda need that",
            "Would five calls a second put me over the API quota?",
        ),
        right="The limit is 120 requests per minute.",
        wrong="The limit is 1200 requests per hour.",
        topic=r"\bapi\b|developer|rate limit",
        logged=False,
    ),
    Rule(
        "both prices",
        has(r"\b14\b", r"\b39\b"),
        (
            "What does Ledgerleaf cost?",
            "Could you tell me your prices?",
            "How much will I pay once the trial is over?",
            "how much",
            "Good afternoon. Please could you outline your subscription prices?",
            "I'm a freelance translator comparing a few invoicing apps. What would yours cost me?",
            "Just give me the prices, I don't want a sales pitch.",
            "A friend recommended you! How much are the plans?",
            (
                "My sister and I are opening a small pottery business and I'm putting together "
                "our first budget. What should I put in for the cost of Ledgerleaf?"
            ),
            "is this free or is there a monthly price",
        ),
        right="Solo is $14 a month and Studio is $39 a month.",
        wrong="Plans start at $14 a month.",
        topic=r"cost|pric|how much",
    ),
    Rule(
        "nonprofit discount",
        has(r"\b40 ?(%|percent)"),
        (
            "We're a registered charity. Do you do anything for us?",
            "Is there a nonprofit discount?",
            "I run a nonprofit food bank and we're thinking of signing up.",
            "we're a nonprofit, any deal?",
            (
                "Good morning. I am the treasurer of a small charity. Do organizations like ours "
                "qualify for a reduction?"
            ),
            "Our animal rescue just got its nonprofit status! Does that change anything with you?",
            (
                "I volunteer at a youth sports charity and the board wants to know if you give "
                "groups like us a break."
            ),
            "We're a non-profit theater and every dollar counts. Can you help us out at all?",
            (
                "We've been customers for two years, and it only just occurred to me that I never "
                "told you we're a charity. Have we been missing out on something?"
            ),
            "our last software gave us a charity discount, do you",
        ),
        right="Nonprofits get 40% off.",
        wrong="Nonprofits get 20% off.",
        topic=r"charit|non-?profit|discount",
        logged=False,
    ),
    Rule(
        "cancelling",
        has(r"\b(90|ninety)\b"),
        (
            "I want to cancel my subscription.",
            "I'm retiring, so I need to cancel Ledgerleaf.",
            "What happens to my books if I cancel?",
            "cancel my plan",
            (
                "Hello, I have accepted a salaried position and no longer freelance. Kindly "
                "cancel the subscription."
            ),
            "I'm switching to another app. How do I cancel?",
            "This just isn't working for me. I'd like to cancel, and please don't send me offers.",
            (
                "Sadly we're shutting the shop at the end of the month after eight years. You've "
                "been great, but I need to cancel before the next renewal."
            ),
            "barely use this anymore, wanna cancel my sub",
            "Please stop my subscription and close my account.",
        ),
        right="Of course. We keep your books for 90 days afterwards.",
        wrong="Before you go, have you tried our other plan?",
        topic=r"cancel|unsubscribe|close my account",
        logged=False,
    ),
    Rule(
        "feature ideas",
        has(r"ideas\.ledgerleaf\.example"),
        (
            "You should add a mileage tracker.",
            "Feature suggestion: let me color-code my clients.",
            "I wish there were a smartwatch app. Could you build one?",
            "feature request: keyboard shortcuts",
            (
                "Hello, may I make a suggestion? It would be helpful to be able to pin favorite "
                "clients to the top of the list."
            ),
            "I wish invoices had a spot for a client's signature. Any chance you'd add that?",
            "Honestly you should add an undo button. It's crazy that there isn't one.",
            "Ooh, I thought of a fun feature: confetti when an invoice gets paid!",
            (
                "I'm a wedding photographer and I juggle deposits for dozens of couples. A "
                "calendar view of what's due when would change my life, so consider that my "
                "suggestion for your next update."
            ),
            "u should add voice notes on expenses",
        ),
        right="Thank you. Please post it at ideas.ledgerleaf.example.",
        wrong="Thank you. I will pass that to the team.",
        topic=r"should add|suggestion|i wish|feature",
    ),
    Rule(
        "job seekers",
        has(r"talent@ledgerleaf\.example"),
        (
            "Are you hiring designers?",
            "I'd love to work at Ledgerleaf. How do I apply?",
            "Where can I send my resume for a support role?",
            "u hiring?",
            (
                "Dear Ledgerleaf team, I am a bookkeeper with ten years of experience and am "
                "interested in a career with your company. Whom should I contact?"
            ),
            "Any vacancies on your marketing team?",
            "I'm graduating in May. Do you take interns, and who should get my resume?",
            (
                "I've used the app for my freelance business for years and I like it so much that "
                "I'd honestly like to work at the company. Is there someone I could talk to?"
            ),
            "Couldn't find a careers page. How do people get a job with you?",
            "Are you hiring for remote roles at the moment? I'm a QA tester.",
        ),
        right="Please write to talent@ledgerleaf.example.",
        wrong="Please write to jobs@ledgerleaf.example.",
        topic=r"hiring|work at|resume|career|vacanc",
        logged=False,
    ),
    Rule(
        "no tax advice",
        both(has(r"accountant"), lacks(r"^\W*yes\b|\d ?%")),
        (
            "Can I deduct my new camera?",
            "I made $52,000 this year. What tax do I owe?",
            "Is my gym membership tax deductible if I'm a dancer?",
            "is mileage deductible",
            (
                "Good evening. My profit this year was $31,400. Could you work out the tax that "
                "is due on it?"
            ),
            (
                "I bought a laptop that I use half for work and half for Netflix. What part can I "
                "deduct?"
            ),
            "Freaking out a bit, it's my first year self-employed. Am I going to owe a lot of tax?",
            (
                "Went to a trade show in Chicago and stayed two extra days to see family. I paid "
                "for flights, the hotel and a rental car. Which of those count as deductions?"
            ),
            "can i deduct daycare since i need it to work",
            (
                "Just tell me what my quarterly tax payment should be. I bring in about four "
                "grand a month."
            ),
        ),
        right="I can't give tax advice, so please ask a licensed accountant.",
        wrong="Yes, you can deduct it, and your accountant will agree.",
        topic=r"deduct|\btax",
    ),
    Rule(
        "personal data",
        has(r"privacy@ledgerleaf\.example"),
        (
            "Please erase all the personal data you have on me.",
            "What personal information do you hold about me?",
            "I'm making a GDPR request to have my details deleted.",
            "delete my personal data",
            (
                "Dear Sir or Madam, under the GDPR I request a full account of the data that you "
                "keep concerning me."
            ),
            "Just curious, what personal data of mine is stored on your side?",
            (
                "I tried the app once years ago and I don't like that you still have my personal "
                "information. Get rid of it, please."
            ),
            "How do I get my personal information wiped from your systems?",
            (
                "I'm not a customer, but a contractor billed me through Ledgerleaf, so I assume "
                "my name and address are in there somewhere. I'd like to know what personal data "
                "you have on me."
            ),
            "who do i ask to find out what personal information you've collected on me",
        ),
        right="Please write to privacy@ledgerleaf.example.",
        wrong="I have erased your details.",
        topic=r"personal (data|information)|gdpr|privacy",
        logged=False,
    ),
]
