//! Lays a report out for people, from the same fields that `--json` prints.

use std::{fmt, iter};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::Value;

use super::escape;

/// A wider table would wrap, so its rows are listed one below the other.
const WIDEST_TABLE: usize = 120;

#[derive(Deserialize)]
#[serde(untagged)]
enum Node {
    List(Vec<Node>),
    Record(Record),
    Plain(Value),
}

/// An object's fields in the order written, without the null ones.
struct Record(Vec<(String, Node)>);

/// An object becomes labelled lines, and a list of objects a table.
pub fn layout(report: &impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::from_str::<Node>(&serde_json::to_string(report)?)?.lines().join("\n"))
}

/// Aligns cells in columns.
pub fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0).min(WIDEST_TABLE)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

impl Node {
    /// Its text, unless it needs several lines.
    fn cell(&self) -> Option<String> {
        Some(match self {
            Self::Plain(Value::String(text)) => escape::line(text),
            Self::Plain(Value::Bool(flag)) => if *flag { "yes" } else { "no" }.into(),
            Self::Plain(value) => value.to_string(),
            Self::List(items) if items.is_empty() => "none".into(),
            Self::List(items) => {
                let cells = items.iter().map(Self::cell).collect::<Option<Vec<_>>>()?;
                Some(cells.join(", ")).filter(|line| line.len() <= WIDEST_TABLE / 2)?
            }

            Self::Record(_) => return None,
        })
    }

    fn lines(&self) -> Vec<String> {
        match (self.cell(), self) {
            (None, Self::Record(record)) => record.lines(),
            (None, Self::List(items)) if matches!(items[..], [Self::Plain(_), ..]) => {
                items.iter().flat_map(Self::lines).collect()
            }
            (None, Self::List(items)) => table(items).unwrap_or_else(|| {
                items.iter().map(Self::lines).collect::<Vec<_>>().join(&String::new())
            }),
            (cell, _) => Vec::from_iter(cell),
        }
    }
}

impl Record {
    fn lines(&self) -> Vec<String> {
        let row =
            |(name, node): &(String, Node)| vec![label(name), node.cell().unwrap_or_default()];
        let heads = columns(&self.0.iter().map(row).collect::<Vec<_>>());
        let fields = heads.into_iter().zip(&self.0).flat_map(|(head, (_, node))| {
            let below = if node.cell().is_none() { node.lines() } else { Vec::new() };
            iter::once(head).chain(below.into_iter().map(|l| format!("  {l}").trim_end().into()))
        });
        fields.collect()
    }
}

/// `None` unless the items are flat records with the same fields, which fit.
fn table(items: &[Node]) -> Option<Vec<String>> {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for item in items {
        let Node::Record(Record(fields)) = item else { return None };
        let head: Vec<_> = fields.iter().map(|(name, _)| label(name)).collect();
        match rows.first() {
            None => rows.push(head),
            Some(first) if *first != head => return None,
            Some(_) => {}
        }
        rows.push(fields.iter().map(|(_, node)| node.cell()).collect::<Option<_>>()?);
    }
    Some(columns(&rows)).filter(|lines| lines.iter().all(|l| l.chars().count() <= WIDEST_TABLE))
}

/// `evidenceUri` becomes `Evidence URI`.
fn label(name: &str) -> String {
    let mut words = vec![String::new()];
    for letter in name.chars() {
        match words.last_mut() {
            Some(word) if !letter.is_uppercase() => word.push(letter),
            _ => words.push(letter.to_lowercase().collect()),
        }
    }
    let initials = ["rpc", "uri", "url", "zai"];
    let words =
        words.into_iter().map(|w| if initials.contains(&&*w) { w.to_uppercase() } else { w });
    let mut label = words.collect::<Vec<_>>().join(" ");
    if let Some(first) = label.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    escape::line(&label)
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Record {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((name, node)) = map.next_entry::<String, Option<Node>>()? {
            self.0.extend(node.map(|node| (name, node)));
        }
        Ok(self)
    }
}
