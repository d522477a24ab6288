//! Columns of text, for people.

use std::fmt::Write;

use crate::error::Printable;

/// Lays out `rows` under `headings`. Columns of numbers are set to the right.
pub(super) fn table(headings: &[&str], rows: &[Vec<String>], indent: &str) -> String {
    let headings: Vec<String> = headings.iter().map(|heading| heading.to_uppercase()).collect();
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| Printable(cell).to_string()).collect()).collect();
    let layout = |column: usize| {
        let width = rows.iter().chain([&headings]).map(|row| row[column].chars().count()).max().unwrap_or(0);
        (width, rows.iter().all(|row| row[column].starts_with(|c: char| c.is_ascii_digit()) || row[column].is_empty()))
    };
    let columns: Vec<(usize, bool)> = (0..headings.len()).map(layout).collect();
    let mut text = String::new();
    for row in [&headings].into_iter().chain(&rows) {
        let pad = |(cell, &(width, right)): (&String, &(usize, bool))| {
            let padding = " ".repeat(width - cell.chars().count());
            if right { padding + cell } else { format!("{cell}{padding}") }
        };
        let line = row.iter().zip(&columns).map(pad).collect::<Vec<_>>().join("  ");
        writeln!(text, "{indent}{}", line.trim_end()).expect("a string takes any write");
    }
    text
}
