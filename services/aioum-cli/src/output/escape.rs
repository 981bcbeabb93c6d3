//! Keeps a stranger's text from moving the cursor, recolouring or reordering a terminal's lines.

use std::fmt::Write;

/// The text on one line, with each such character spelled out.
pub fn line(text: &str) -> String {
    replace(text, &[], |letter, out| out.extend(letter.escape_default()))
}

/// The same, with its lines and tabs kept.
pub fn lines(text: &str) -> String {
    replace(&text.replace("\r\n", "\n"), &['\n', '\t'], |c, out| out.extend(c.escape_default()))
}

/// The same JSON value. Its writer has escaped only the characters below U+0020.
pub fn json(text: &str) -> String {
    replace(text, &['\n'], |letter, out| _ = write!(out, "\\u{:04x}", u32::from(letter)))
}

fn replace(text: &str, kept: &[char], spell: impl Fn(char, &mut String)) -> String {
    let mut out = String::with_capacity(text.len());
    for letter in text.chars() {
        // Line separators, and the marks that override the direction of writing.
        let reorders = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || letter.is_control() && !kept.contains(&letter) {
            spell(letter, &mut out);
        } else {
            out.push(letter);
        }
    }
    out
}
