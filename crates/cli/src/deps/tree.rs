//! Dependencies as an indented tree.

use std::collections::VecDeque;

use livescope::manifest::{Dependency, DependencyKind};

use super::selection::Selection;
use crate::text::{HEADING, NAME, QUIET, UNKNOWN, escape};

/// Deeper levels start a separate tree, so that a long chain of helpers stays readable.
const MAX_DEPTH: usize = 8;

pub fn render(selection: &Selection<'_>) -> String {
    let manifest = selection.manifest;
    let mut tree = Tree {
        selection,
        is_placed: vec![false; manifest.owners.len()],
        later: VecDeque::new(),
        lines: Vec::new(),
    };
    tree.lines.push(format!(
        "{HEADING}{}{HEADING:#}{}",
        escape(&manifest.target.name),
        caveats(&manifest.target)
    ));
    let owners = tree.claim(&manifest.target, 0);
    tree.branches(&owners, "", 1, 1);
    while let Some((owner, depth)) = tree.later.pop_front() {
        tree.lines.push(format!("\n{HEADING}{}{HEADING:#}", escape(&manifest.owners[owner].name)));
        tree.branches(&[owner], "", 1, depth);
    }
    tree.lines.extend(selection.summary().map(|summary| format!("{QUIET}{summary}{QUIET:#}")));
    tree.lines.join("\n")
}

/// Shows what each function or class reads once, under the first name that leads to it.
struct Tree<'a> {
    selection: &'a Selection<'a>,
    is_placed: Vec<bool>,
    /// The owners that start trees of their own, each with the depth of its reads.
    later: VecDeque<(usize, usize)>,
    lines: Vec<String>,
}

impl Tree<'_> {
    /// The owners in the value that have dependencies and are not yet shown in the tree.
    fn claim(&mut self, dependency: &Dependency, depth: usize) -> Vec<usize> {
        let selection = self.selection;
        // With `--depth`, show an owner at its shallowest position, so that as much as possible of it fits.
        let belongs = |owner| !selection.has_depth_limit || selection.depth(owner) == Some(depth);
        let entered = dependency.enters.iter().copied();
        let reading = entered.filter(|&owner| selection.reads(owner).next().is_some() && belongs(owner));
        reading.filter(|&owner| !std::mem::replace(&mut self.is_placed[owner], true)).collect()
    }

    /// `indent` counts from the top of this tree, and `depth` from the target.
    fn branches(&mut self, owners: &[usize], margin: &str, indent: usize, depth: usize) {
        let (selection, manifest) = (self.selection, self.selection.manifest);
        let reads = owners.iter().flat_map(|&owner| selection.reads(owner));
        let reads: Vec<_> = reads.map(|index| &manifest.dependencies[index]).collect();
        for (index, dependency) in reads.iter().enumerate() {
            let (branch, trunk) =
                if index + 1 == reads.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let inside = self.claim(dependency, depth);
            let mut notes = Vec::new();
            if !matches!(dependency.kind, DependencyKind::Global | DependencyKind::Builtin) {
                notes.push(dependency.kind.to_string());
            }
            if owners.len() > 1 {
                notes.push(format!("in {}", escape(&dependency.owner)));
            }
            if inside.is_empty()
                && dependency.enters.iter().any(|&owner| selection.reads(owner).next().is_some())
            {
                notes.push("shown elsewhere".into());
            } else if !inside.is_empty() && indent == MAX_DEPTH {
                notes.push("continued below".into());
            }
            let notes = if notes.is_empty() {
                String::new()
            } else {
                format!("  {QUIET}({}){QUIET:#}", notes.join(", "))
            };
            let (name, value, caveats) =
                (escape(&dependency.name), escape(&dependency.value), caveats(dependency));
            self.lines.push(format!(
                "{QUIET}{margin}{branch}{QUIET:#}{NAME}{name}{NAME:#} = {value}{notes}{caveats}"
            ));
            if indent == MAX_DEPTH {
                self.later.extend(inside.into_iter().map(|owner| (owner, depth + 1)));
            } else {
                self.branches(&inside, &format!("{margin}{trunk}"), indent + 1, depth + 1);
            }
        }
    }
}

fn caveats(dependency: &Dependency) -> String {
    match (&dependency.opaque, &dependency.unwatched) {
        (Some(what), _) => format!("  {UNKNOWN}opaque: {}{UNKNOWN:#}", escape(what)),
        (_, Some(what)) => format!("  {UNKNOWN}unwatched: {}{UNKNOWN:#}", escape(what)),
        _ => String::new(),
    }
}
