//! Made-up tools whose words are spread as a language's are: a few common, most rare.

use fastrand::Rng;
use serde_json::{Value, json};

const VERBS: &str = "get list search create update delete convert fetch generate extract send \
    validate summarize translate analyze resize compare schedule download parse";
const COMMON: &str = "data returns file text user given specified result list name information \
    format query image document api request content page table message url json project account \
    current time report address price database record language email search model event status \
    weather location code video audio invoice customer order payment calendar repository issue \
    comment stock market forecast product review contact task ticket spreadsheet chart pdf map \
    route flight hotel recipe article news domain certificate container cluster log metric alert \
    wallet token contract transaction sentiment keyword transcript subtitle barcode receipt";
const GLUE: [&str; 8] = ["the", "a", "of", "for", "and", "from", "with", "in"];
const SYLLABLES: [&str; 32] = [
    "ba", "cor", "den", "fi", "gal", "hu", "jor", "ka", "lum", "mo", "nex", "or", "pra", "qui",
    "ro", "sul", "tor", "um", "vex", "wo", "xan", "yo", "zu", "bri", "clo", "dra", "fen", "gro",
    "lo", "mar", "nov", "pix",
];
const RARE_WORDS: usize = 32 * 32 * 32;

pub struct Language {
    verbs: Vec<&'static str>,
    /// The commonest first.
    pub words: Vec<String>,
}

impl Language {
    pub fn new() -> Self {
        let rare =
            (0..RARE_WORDS).map(|n| [n, n >> 5, n >> 10].map(|n| SYLLABLES[n % 32]).concat());
        let words = COMMON.split_whitespace().map(String::from).chain(rare).collect();
        Self { verbs: VERBS.split_whitespace().collect(), words }
    }

    /// By Zipf's law: the nth word is drawn about once for each n times that the first is.
    pub fn word(&self, random: &mut Rng) -> &str {
        #[allow(clippy::cast_possible_truncation, reason = "it is below the number of words")]
        let place = (self.words.len() as f64).powf(random.f64()) as usize;
        &self.words[place - 1]
    }

    pub fn sentence(&self, random: &mut Rng, words: usize) -> String {
        let word = |_| {
            if random.u8(..3) == 0 { GLUE[random.usize(..GLUE.len())] } else { self.word(random) }
        };
        (0..words).map(word).collect::<Vec<_>>().join(" ")
    }

    pub fn tool(&self, random: &mut Rng, taken: &[Value]) -> Value {
        let verb = self.verbs[random.usize(..self.verbs.len())];
        let name = format!("{verb}_{}_{}", self.word(random), self.word(random));
        if taken.iter().any(|tool| tool["name"] == name) {
            return self.tool(random, taken);
        }
        let length = random.usize(10..60);
        let mut tool =
            crate::shop::tool(&name, &format!("{verb}s {}.", self.sentence(random, length)));
        for _ in 0..random.usize(1..5) {
            let argument = json!({"type": "string", "description": self.sentence(random, 8)});
            tool["inputSchema"]["properties"][self.word(random)] = argument;
        }
        tool
    }
}
