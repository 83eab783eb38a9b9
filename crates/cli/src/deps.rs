//! `livescope deps`.

use std::collections::VecDeque;

use livescope::snapshot::{Dependency, DependencyKind, Manifest};

use crate::Verdict;
use crate::arguments::{Deps, Format};
use crate::failure::Failure;
use crate::fingerprint::manifest;
use crate::output::Output;
use crate::target::Target;
use crate::text::{HEADING, NAME, QUIET, UNKNOWN, escape};

/// What lies deeper starts a tree of its own, so that a long chain of helpers stays readable.
const DEEPEST: usize = 8;

pub fn run(target: &Target<'_>, options: &Deps, output: &mut Output<'_>) -> Result<Verdict, Failure> {
    let manifest = manifest(target)?;
    output.line(match options.format {
        Format::Tree => tree(&manifest),
        Format::Json => manifest.to_json(),
        Format::Dot => dot(&manifest),
    })?;
    Ok(Verdict::Clean)
}

fn tree(manifest: &Manifest) -> String {
    let mut tree = Tree {
        manifest,
        is_placed: vec![false; manifest.owners.len()],
        later: VecDeque::new(),
        lines: Vec::new(),
    };
    tree.lines.push(format!(
        "{HEADING}{}{HEADING:#}{}",
        escape(&manifest.target.name),
        caveats(&manifest.target)
    ));
    let owners = tree.claim(&manifest.target);
    tree.branches(&owners, "", 1);
    while let Some(owner) = tree.later.pop_front() {
        tree.lines.push(format!("\n{HEADING}{}{HEADING:#}", escape(&manifest.owners[owner].name)));
        tree.branches(&[owner], "", 1);
    }
    tree.lines.join("\n")
}

/// Shows what each function or class reads once, under the first name that leads to it.
struct Tree<'a> {
    manifest: &'a Manifest,
    is_placed: Vec<bool>,
    later: VecDeque<usize>,
    lines: Vec<String>,
}

impl Tree<'_> {
    /// The owners in the value that read something and have no place in the tree yet.
    fn claim(&mut self, dependency: &Dependency) -> Vec<usize> {
        let reading =
            dependency.enters.iter().copied().filter(|&owner| !self.manifest.owners[owner].reads.is_empty());
        reading.filter(|&owner| !std::mem::replace(&mut self.is_placed[owner], true)).collect()
    }

    fn branches(&mut self, owners: &[usize], margin: &str, depth: usize) {
        let manifest = self.manifest;
        let reads: Vec<_> = owners
            .iter()
            .flat_map(|&owner| &manifest.dependencies[manifest.owners[owner].reads.clone()])
            .collect();
        for (index, dependency) in reads.iter().enumerate() {
            let (branch, trunk) =
                if index + 1 == reads.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let inside = self.claim(dependency);
            let mut notes = Vec::new();
            if !matches!(dependency.kind, DependencyKind::Global | DependencyKind::Builtin) {
                notes.push(dependency.kind.to_string());
            }
            if owners.len() > 1 {
                notes.push(format!("in {}", escape(&dependency.owner)));
            }
            if inside.is_empty()
                && dependency.enters.iter().any(|&owner| !manifest.owners[owner].reads.is_empty())
            {
                notes.push("shown elsewhere".into());
            } else if !inside.is_empty() && depth == DEEPEST {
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
            if depth == DEEPEST {
                self.later.extend(inside);
            } else {
                self.branches(&inside, &format!("{margin}{trunk}"), depth + 1);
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

/// A box for each function or class, an oval for each other value, and an arrow for each name.
fn dot(manifest: &Manifest) -> String {
    let mut lines = vec!["digraph dependencies {".to_owned(), "  rankdir=LR;".to_owned()];
    for (from, owner) in manifest.owners.iter().enumerate() {
        lines.push(format!("  owner{from} [shape=box, label={}];", quoted(&owner.name)));
        for index in owner.reads.clone() {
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
