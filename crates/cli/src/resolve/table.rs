//! The chains as a table, or as a list where the terminal is too narrow for one.

use std::collections::HashSet;

use anstyle::Style;
use livescope::live_values::Kind;
use unicode_width::UnicodeWidthStr;

use super::chains::{Chain, Outcome};
use crate::text::{FAULT, NAME, PLAIN, QUIET, UNKNOWN, cut, pad, wrap};

const HEADINGS: [&str; 5] = ["line", "name", "kind", "value", "defined in"];
const VALUE: usize = 3;
const GAP: &str = "  ";
/// With less room than this for values, the list reads better.
const MIN_VALUE_WIDTH: usize = 24;
const MAX_VALUE_WIDTH: usize = 60;

struct Row {
    cells: [String; 5],
    value_style: Style,
    /// Only values are truncated. Reasons are short, and are shown in full.
    is_value: bool,
}

/// Each name appears once for each outcome, at the line of its first read.
pub fn render(chains: &[Chain], columns: Option<usize>) -> String {
    let mut seen = HashSet::new();
    let distinct: Vec<_> =
        chains.iter().filter(|chain| seen.insert((&chain.name, chain.kind, &chain.outcome))).collect();
    let rows: Vec<_> = distinct.iter().filter_map(|chain| row(chain)).collect();
    let mut lines = lay_out(&rows, columns.unwrap_or(usize::MAX));

    for (label, kind) in [("arguments:", Kind::Parameter), ("locals:", Kind::Local)] {
        let chains =
            distinct.iter().filter(|chain| chain.outcome == Outcome::AtRunTime && chain.kind == kind);
        let names: Vec<_> = chains.map(|chain| chain.name.as_str()).collect();
        if !names.is_empty() {
            let text = format!("{label} {}", names.join(", "));
            let wrapped = wrap(&text, columns.unwrap_or(usize::MAX).saturating_sub(GAP.len()));
            lines.extend(wrapped.iter().map(|line| format!("{GAP}{QUIET}{line}{QUIET:#}")));
        }
    }
    if lines.is_empty() {
        lines.push(format!("{GAP}{QUIET}reads no names{QUIET:#}"));
    }
    lines.join("\n")
}

fn row(chain: &Chain) -> Option<Row> {
    let (value, place, value_style) = match &chain.outcome {
        Outcome::Known { value, defined_in } => (value.clone(), defined_in.clone(), PLAIN),
        Outcome::Unknown(why) => (format!("? {why}"), String::new(), UNKNOWN),
        Outcome::Fault(why) => (format!("! {why}"), String::new(), FAULT),
        Outcome::AtRunTime => return None,
    };
    let cells = [chain.line.to_string(), chain.name.clone(), chain.kind.as_str().into(), value, place];
    Some(Row { cells, value_style, is_value: matches!(chain.outcome, Outcome::Known { .. }) })
}

fn lay_out(rows: &[Row], columns: usize) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    // A reason may overflow into the last column, which is empty in its row.
    let mut widths: [usize; 5] = std::array::from_fn(|column| {
        let cells = rows.iter().filter(|row| row.is_value || column != VALUE);
        cells.map(|row| row.cells[column].width()).fold(HEADINGS[column].len(), usize::max)
    });
    let others = widths.iter().sum::<usize>() - widths[VALUE] + GAP.len() * widths.len();
    let room = columns.saturating_sub(others);
    if room < widths[VALUE].min(MIN_VALUE_WIDTH) {
        return rows.iter().flat_map(|row| list_entry(row, widths[0], columns)).collect();
    }
    widths[VALUE] = widths[VALUE].min(room).min(MAX_VALUE_WIDTH);

    let headings = Row { cells: HEADINGS.map(Into::into), value_style: QUIET, is_value: true };
    let mut lines = table_entry(&headings, QUIET, &widths, columns);
    lines.extend(rows.iter().flat_map(|row| table_entry(row, NAME, &widths, columns)));
    lines
}

fn table_entry(row: &Row, name_style: Style, widths: &[usize; 5], columns: usize) -> Vec<String> {
    let [line, name, kind, value, place] = &row.cells;
    let (name, kind) = (pad(name, name_style, widths[1]), pad(kind, QUIET, widths[2]));
    let start = format!("{GAP}{QUIET}{line:>0$}{QUIET:#}{GAP}{name}{GAP}{kind}{GAP}", widths[0]);
    if !row.is_value {
        let indent = widths[..VALUE].iter().sum::<usize>() + GAP.len() * (VALUE + 1);
        let starts = std::iter::once(start).chain(std::iter::repeat(" ".repeat(indent)));
        let parts = wrap(value, columns - indent);
        return starts.zip(parts).map(|(start, part)| start + &pad(&part, row.value_style, 0)).collect();
    }
    let value = cut(value, widths[VALUE]);
    if place.is_empty() {
        return vec![start + &value];
    }
    vec![format!("{start}{}{GAP}{QUIET}{place}{QUIET:#}", pad(&value, row.value_style, widths[VALUE]))]
}

fn list_entry(row: &Row, line_width: usize, columns: usize) -> Vec<String> {
    let [line, name, kind, value, place] = &row.cells;
    let indent = " ".repeat(line_width + GAP.len());
    let room = columns.saturating_sub(indent.len());
    let mut lines =
        vec![format!("{QUIET}{line:>line_width$}{QUIET:#}{GAP}{NAME}{}{NAME:#}", cut(name, room))];
    let parts = if row.is_value { vec![cut(&format!("= {value}"), room)] } else { wrap(value, room) };
    match &parts[..] {
        [part] if name.width() + 1 + part.width() <= room => {
            lines[0] += &format!(" {}", pad(part, row.value_style, 0))
        }
        _ => lines.extend(parts.iter().map(|part| format!("{indent}{}", pad(part, row.value_style, 0)))),
    }
    let origin = if place.is_empty() { kind.clone() } else { format!("{kind}, {place}") };
    lines.extend(wrap(&origin, room).iter().map(|part| format!("{indent}{QUIET}{part}{QUIET:#}")));
    lines
}
