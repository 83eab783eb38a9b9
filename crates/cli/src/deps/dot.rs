//! Dependencies as a graph for Graphviz.

use livescope::manifest::Dependency;

use super::selection::Selection;
use crate::text::escape;

/// A box for each function or class, an oval for each other value, and an arrow for each name.
pub fn render(selection: &Selection<'_>) -> String {
    let manifest = selection.manifest;
    let mut lines = vec!["digraph dependencies {".to_owned(), "  rankdir=LR;".to_owned()];
    for (from, owner) in
        manifest.owners.iter().enumerate().filter(|&(owner, _)| selection.depth(owner).is_some())
    {
        lines.push(format!("  owner{from} [shape=box, label={}];", quoted(&owner.name)));
        for index in selection.reads(from) {
            let Dependency { name, value, enters, opaque, .. } = &manifest.dependencies[index];
            let style = if opaque.is_some() { ", style=dashed" } else { "" };
            let arrow = |to: String| format!("  owner{from} -> {to} [label={}{style}];", quoted(name));
            if enters.is_empty() {
                lines.push(format!("  value{index} [label={}];", quoted(value)));
                lines.push(arrow(format!("value{index}")));
            }
            lines.extend(enters.iter().map(|to| arrow(format!("owner{to}"))));
        }
    }
    lines.join("\n") + "\n}"
}

/// A label that Graphviz shows as it is: it would read `\N` and `&amp;` as escapes.
fn quoted(text: &str) -> String {
    format!("\"{}\"", escape(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}
