//! Which of a manifest's dependencies the options ask for.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;

use livescope::manifest::{Dependency, DependencyKind, Manifest, Owner};

use crate::arguments::Deps;

pub struct Selection<'a> {
    pub manifest: &'a Manifest,
    pub has_depth_limit: bool,
    /// By dependency.
    is_shown: Vec<bool>,
    /// For each owner, the length of the shortest path to it from the target.
    depths: Vec<Option<usize>>,
    has_no_problem: bool,
    generated: usize,
    too_deep: usize,
}

impl<'a> Selection<'a> {
    pub fn new(manifest: &'a Manifest, options: &Deps) -> Self {
        let mut is_shown = vec![true; manifest.dependencies.len()];
        if options.problems {
            is_shown = leads_to_problem(manifest);
        } else if !options.generated {
            hide_generated(manifest, &mut is_shown);
        }
        let has_no_problem = options.problems && !is_shown.contains(&true) && !has_problem(&manifest.target);
        let (mut depths, mut generated, mut too_deep) = (vec![None; manifest.owners.len()], 0, 0);
        let mut waiting = VecDeque::from_iter(manifest.target.enters.iter().map(|&owner| (owner, 0)));
        while let Some((owner, depth)) = waiting.pop_front() {
            if depths[owner].is_some() {
                continue;
            }
            depths[owner] = Some(depth);
            for index in manifest.owners[owner].reads.clone() {
                if !is_shown[index] {
                    generated += usize::from(!options.problems);
                } else if options.depth.is_some_and(|limit| depth >= limit) {
                    is_shown[index] = false;
                    too_deep += 1;
                } else {
                    waiting.extend(manifest.dependencies[index].enters.iter().map(|&next| (next, depth + 1)));
                }
            }
        }
        let has_depth_limit = options.depth.is_some();
        Self { manifest, has_depth_limit, is_shown, depths, has_no_problem, generated, too_deep }
    }

    /// The indices of the owner's dependencies that are shown.
    pub fn reads(&self, owner: usize) -> impl Iterator<Item = usize> {
        let reads = self.manifest.owners[owner].reads.clone();
        reads.filter(move |&index| self.is_shown[index] && self.depths[owner].is_some())
    }

    /// `None` if nothing that is shown leads to the owner.
    pub fn depth(&self, owner: usize) -> Option<usize> {
        self.depths[owner]
    }

    /// Says what was left out, so that the tree is not mistaken for everything that the key covers.
    pub fn summary(&self) -> Option<String> {
        if self.has_no_problem {
            return Some("nothing is opaque or unwatched".into());
        }
        let omissions = [(self.generated, "generated (--generated)"), (self.too_deep, "at the next depth")];
        let omissions = omissions.iter().filter(|(count, _)| *count > 0);
        let omissions: Vec<_> = omissions.map(|(count, what)| format!("{count} {what}")).collect();
        (!omissions.is_empty()).then(|| format!("not shown: {}", omissions.join(", ")))
    }
}

fn has_problem(dependency: &Dependency) -> bool {
    dependency.opaque.is_some() || dependency.unwatched.is_some()
}

/// For each dependency, whether it is opaque or unwatched, or leads to one that is.
fn leads_to_problem(manifest: &Manifest) -> Vec<bool> {
    let mut entered_by = vec![Vec::new(); manifest.owners.len()];
    let mut owner_of = vec![0; manifest.dependencies.len()];
    for (owner, Owner { reads, .. }) in manifest.owners.iter().enumerate() {
        for index in reads.clone() {
            owner_of[index] = owner;
            manifest.dependencies[index].enters.iter().for_each(|&entered| entered_by[entered].push(index));
        }
    }
    let mut leads: Vec<_> = manifest.dependencies.iter().map(has_problem).collect();
    let mut waiting: Vec<_> = (0..leads.len()).filter(|&index| leads[index]).collect();
    while let Some(index) = waiting.pop() {
        for before in std::mem::take(&mut entered_by[owner_of[index]]) {
            leads[before] = true;
            waiting.push(before);
        }
    }
    leads
}

/// Hides the members that `dataclasses`, `enum`, `__slots__` and the like have added to a class: those that
/// its file never mentions, and methods that were compiled from a string. One that leads to a problem, or
/// to a function in a file, stays.
fn hide_generated(manifest: &Manifest, is_shown: &mut [bool]) {
    let leads_to_problem = leads_to_problem(manifest);
    let mut words_by_file = HashMap::new();
    for owner in &manifest.owners {
        for index in owner.reads.clone().filter(|&index| !leads_to_problem[index]) {
            let Dependency { name, kind, value, enters, .. } = &manifest.dependencies[index];
            let (DependencyKind::Member, Some((class, member))) = (kind, name.rsplit_once('.')) else {
                continue;
            };
            let functions = enters.iter().map(|&it| &manifest.owners[it]).filter(|it| it.line.is_some());
            let files: Vec<_> = functions.filter_map(|function| function.file.as_deref()).collect();
            let mut is_unmentioned = || {
                let words =
                    words_by_file.entry(&owner.file).or_insert_with(|| words_in(owner.file.as_deref()?));
                let as_written = member.strip_prefix(&format!("_{class}")).unwrap_or(member);
                words.as_ref().is_some_and(|words| !words.contains(as_written))
            };
            is_shown[index] = if files.is_empty() {
                !(matches!(&**value, "<member_descriptor>" | "<_tuplegetter>")
                    || member.starts_with('_') && is_unmentioned())
            } else {
                !member.starts_with('_') || files.iter().any(|file| !file.starts_with('<'))
            };
        }
    }
}

fn words_in(file: &str) -> Option<HashSet<String>> {
    let text = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&text);
    Some(text.split(|it: char| it != '_' && !it.is_alphanumeric()).map(Into::into).collect())
}
