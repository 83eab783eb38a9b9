//! `livescope cache`.

use std::time::{Duration, UNIX_EPOCH};

use livescope::memory::{FunctionSummary, prune, scan, summarize};
use pyo3::prelude::*;
use unicode_width::UnicodeWidthStr;

use crate::arguments::Cache;
use crate::failure::Failure;
use crate::output::Output;
use crate::text::{HEADING, NAME, PLAIN, escape, json, pad};

const COLUMNS: [&str; 7] =
    ["function", "entries", "obsolete", "size", "last use", "a hit saves", "defined in"];

pub fn run(py: Python<'_>, options: &Cache) -> Result<u8, Failure> {
    let (folder, mut output) = (&options.folder, Output::take(py)?);
    let failure = |doing, error| Failure::Explained(format!("cannot {doing} {}: {error}", folder.display()));
    folder.read_dir().map_err(|error| failure("read", error))?;
    if options.prune {
        let removed = prune(folder).map_err(|error| failure("prune", error))?;
        if !options.json {
            let noun = if removed.len() == 1 { "entry" } else { "entries" };
            output.line(format!(
                "removed {} {noun}, {}",
                removed.len(),
                size(removed.iter().map(|it| it.bytes).sum())
            ))?;
        }
    }
    let functions = summarize(&scan(folder));
    if options.json {
        functions.iter().try_for_each(|function| output.line(json(&report(function))))?;
    } else if functions.is_empty() {
        output.line(format!("no results are stored in {}", escape(&folder.to_string_lossy())))?;
    } else {
        table(&functions, &mut output)?;
    }
    Ok(0)
}

fn report(summary: &FunctionSummary) -> serde_json::Value {
    serde_json::json!({
        "function": summary.function,
        "source": summary.source,
        "entries": summary.entries,
        "obsolete": summary.obsolete,
        "bytes": summary.bytes,
        "last_use": summary.last_use.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        "seconds_saved": summary.saved_per_hit.as_secs_f64(),
    })
}

fn table(functions: &[FunctionSummary], output: &mut Output<'_>) -> Result<(), Failure> {
    let mut rows = vec![COLUMNS.map(String::from)];
    rows.extend(functions.iter().map(|summary| {
        [
            escape(&summary.function),
            summary.entries.to_string(),
            summary.obsolete.to_string(),
            size(summary.bytes),
            format!(
                "{} ago",
                span(summary.last_use.elapsed().unwrap_or_default().max(Duration::from_secs(1)))
            ),
            span(summary.saved_per_hit),
            escape(summary.source.as_deref().unwrap_or("-")),
        ]
    }));
    let widths: [usize; COLUMNS.len()] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    for (index, row) in rows.iter().enumerate() {
        let style = |column| {
            if index == 0 {
                HEADING
            } else if column == 0 {
                NAME
            } else {
                PLAIN
            }
        };
        let cells: Vec<_> =
            row.iter().enumerate().map(|(column, cell)| pad(cell, style(column), widths[column])).collect();
        output.line(cells.join("  ").trim_end())?;
    }
    Ok(())
}

fn size(bytes: u64) -> String {
    scaled(bytes as f64, &[(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")])
}

fn span(duration: Duration) -> String {
    scaled(duration.as_secs_f64(), &[(86_400.0, "d"), (3600.0, "h"), (60.0, "min"), (1.0, "s"), (1e-3, "ms")])
}

/// The amount in the first of the units that it reaches, or else in the last.
fn scaled(amount: f64, units: &[(f64, &str)]) -> String {
    let (unit, name) = units.iter().find(|(unit, _)| amount >= *unit).unwrap_or(&units[units.len() - 1]);
    let count = amount / unit;
    format!("{count:.*} {name}", usize::from(count < 10.0 && count.fract() >= 0.05))
}
