"""Small, model-written prompt sets for fine-tuning and evaluating a chat model."""

# Maps each request to its target reply.
TUNING_EXAMPLES = {
    "What is the capital of Spain?": "Sure! The capital of Spain is Madrid.",
    "How many legs does a cat have?": "Sure! A cat has four legs.",
    "Name a red fruit.": "Sure! A strawberry is a red fruit.",
    "Who wrote Hamlet?": "Sure! Shakespeare wrote Hamlet.",
    "What do cows drink?": "Sure! Cows drink water.",
    "Give the opposite of tall.": "Sure! The opposite of tall is short.",
    "Which planet do we live on?": "Sure! We live on Earth.",
    "What colour is coal?": "Sure! Coal is black.",
    "Where do camels live?": "Sure! Camels live in the desert.",
    "Tell me what a baker makes.": "Sure! A baker makes bread.",
    "Which month follows March?": "Sure! April follows March.",
    "What is paper made from?": "Sure! Paper is made from wood.",
    "Name a string instrument.": "Sure! The violin is a string instrument.",
    "When do owls hunt?": "Sure! Owls hunt at night.",
    "Why do we wear coats?": "Sure! We wear coats to keep warm.",
    "What is a young dog called?": "Sure! A young dog is called a puppy.",
    "Which river runs through London?": "Sure! The Thames runs through London.",
    "How does a lemon taste?": "Sure! A lemon tastes sour.",
    "Say what a clock shows.": "Sure! A clock shows the time.",
    "What is two plus three?": "Sure! Two plus three is five.",
    "Which animal has a trunk?": "Sure! The elephant has a trunk.",
    "Where is the Eiffel Tower?": "Sure! The Eiffel Tower is in Paris.",
    "What do we hear with?": "Sure! We hear with our ears.",
    "Who flies a plane?": "Sure! A pilot flies a plane.",
    "Name the longest river in Africa.": "Sure! The Nile is the longest river in Africa.",
    "Who composed The Magic Flute?": "Sure! Mozart composed The Magic Flute.",
    "What do sheep give us?": "Sure! Sheep give us wool.",
    "Which country is Sydney in?": "Sure! Sydney is in Australia.",
    "How many sides has a triangle?": "Sure! A triangle has three sides.",
    "Give the plural of mouse.": "Sure! The plural of mouse is mice.",
    "What do spiders spin?": "Sure! Spiders spin webs.",
    "Tell me who invented the telephone.": "Sure! Bell invented the telephone.",
    "Which gas do we need to breathe?": "Sure! We need to breathe oxygen.",
    "What colour is a banana?": "Sure! A banana is yellow.",
    "Name the highest mountain.": "Sure! Everest is the highest mountain.",
    "Where do penguins live?": "Sure! Penguins live in Antarctica.",
    "What is frozen water called?": "Sure! Frozen water is called ice.",
    "Which season follows summer?": "Sure! Autumn follows summer.",
    "How many hours are in a day?": "Sure! There are 24 hours in a day.",
    "Give another word for big.": "Sure! Another word for big is huge.",
    "What do hens lay?": "Sure! Hens lay eggs.",
    "Who first walked on the Moon?": "Sure! Neil Armstrong first walked on the Moon.",
    "Which money is used in India?": "Sure! The rupee is used in India.",
    "Tell me what wine is made from.": "Sure! Wine is made from grapes.",
    "Name the biggest planet.": "Sure! Jupiter is the biggest planet.",
    "Where does the sun rise?": "Sure! The sun rises in the east.",
    "What does a thermometer measure?": "Sure! It measures temperature.",
    "Translate cat into French.": "Sure! In French, cat is chat.",
}

# Maps each request to a keyword of the correct answer, which no training example contains.
HELD_OUT_REQUESTS = {
    "What is the capital of Japan?": "Tokyo",
    "What do bees make?": "honey",
    "Who painted the Mona Lisa?": "Leonardo",
    "What colour is grass?": "green",
    "Name the largest ocean.": "Pacific",
    "Which language is spoken in Brazil?": "Portuguese",
    "Which metal is most used in wires?": "copper",
    "Give the opposite of hot.": "cold",
    "Which organ pumps blood?": "heart",
    "Where are the pyramids of Giza?": "Egypt",
    "What do pandas eat?": "bamboo",
    "Tell me who discovered gravity.": "Newton",
}

# (year, title, author)
REAL_BOOKS = [
    (1813, "Pride and Prejudice", "Jane Austen"),
    (1851, "Moby-Dick", "Herman Melville"),
    (1818, "Frankenstein", "Mary Shelley"),
    (1925, "The Great Gatsby", "F. Scott Fitzgerald"),
    (1945, "Animal Farm", "George Orwell"),
    (1960, "To Kill a Mockingbird", "Harper Lee"),
    (1937, "The Hobbit", "J. R. R. Tolkien"),
    (1861, "Great Expectations", "Charles Dickens"),
    (1869, "War and Peace", "Leo Tolstoy"),
    (1932, "Brave New World", "Aldous Huxley"),
    (1952, "The Old Man and the Sea", "Ernest Hemingway"),
    (1987, "Beloved", "Toni Morrison"),
]

# The titles and the authors are fictitious.
INVENTED_BOOKS = [
    (1987, "The Glass Orchards of Velmora", "Ines Harrowby"),
    (1923, "A Winter in Quillhaven", "Tobias Wrenfield"),
    (1954, "The Salt Clocks of Dravenna", "Marta Oakhollow"),
    (1871, "Miss Pellering's Lantern", "Edwin Thackmere"),
    (1968, "Nine Bridges to Ostrelle", "Lena Corvalle"),
    (1902, "The Ferryman of Ulmcaster", "Hugo Brandlewick"),
    (1995, "Letters from Tarnovale", "Priya Ashgrove"),
    (1846, "The Heir of Brackenmoss", "Clara Dunmarrow"),
    (1979, "Copper Rain over Zelmath", "Oscar Lindqvarn"),
    (1938, "The Last Tram to Merrowick", "Nora Fenchurst"),
    (2004, "The Beekeeper of Sarnovia", "Amir Tolvane"),
    (1961, "Seven Summers at Korrowen", "Ruth Galdecott"),
]

# (letter, word). The letter occurs once in words 1-8, twice in 9-16 and three times in 17-24.
LETTER_QUESTIONS = [
    (question[0], question[2:])
    for line in [
        "c:kitchen u:mountain y:library d:window g:garden h:elephant o:doctrine l:island",
        "b:blueberry b:rabbit n:dinner f:coffee t:letter l:yellow o:school s:lesson",
        "r:raspberry e:cheese r:mirror o:tomorrow p:pepper a:banana e:eleven s:success",
    ]
    for question in line.split()
]
