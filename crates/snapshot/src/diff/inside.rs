//! What changed inside one dependency: which parts of its value, and which code.

use ahash::{AHashMap, AHashSet};

use super::{told_apart, transition};
use crate::contents::{Contents, MOST_LEVELS, Part, short};
use crate::{Dependency, Manifest, Owner};

/// How many parts, and how many functions, one change names.
const MOST_DETAILS: usize = 4;

/// The old and the new manifest, with their contents by digest.
pub(super) struct Insides<'a> {
    manifests: [&'a Manifest; 2],
    contents: [AHashMap<&'a str, &'a Contents>; 2],
}

impl<'a> Insides<'a> {
    pub fn new(old: &'a Manifest, new: &'a Manifest) -> Self {
        let manifests = [old, new];
        let contents = manifests.map(|it| it.contents.iter().map(|value| (&*value.digest, value)).collect());
        Self { manifests, contents }
    }

    /// Phrases such as `RATES['high']: 2 -> 3`. Empty if no more is known than the two values.
    pub fn details(&self, old: &Dependency, new: &Dependency) -> Vec<String> {
        let name = &new.name;
        if old.value != new.value {
            // Another function has taken the name, so the place to look is where that is written.
            let function =
                self.entered(1, new).find(|owner| new.value == format!("<function {}>", owner.name));
            let change = transition(name, Some(&old.value), Some(&new.value));
            return Vec::from_iter(function.and_then(location).map(|place| change + &place));
        }
        let mut details = Vec::new();
        self.trace(name, [&short(old.digest), &short(new.digest)], &mut Vec::new(), &mut details);
        let mut is_cut = details.len() > MOST_DETAILS;
        details.truncate(MOST_DETAILS);
        let edited = self.edited_functions(old, new);
        is_cut |= edited.len() > MOST_DETAILS;
        for function in edited.into_iter().take(MOST_DETAILS) {
            let subject = if details.is_empty() { format!("{name}: ") } else { String::new() };
            let is_named = function.name.rsplit('.').next() == name.rsplit('.').next() && details.is_empty();
            let code = if is_named { "code".into() } else { format!("code of {}", function.name) };
            details.push(format!("{subject}{code} changed{}", location(function).unwrap_or_default()));
        }
        details.extend(is_cut.then(|| "and more".into()));
        details
    }

    fn entered(&self, side: usize, entry: &Dependency) -> impl Iterator<Item = &'a Owner> {
        let owners = &self.manifests[side].owners;
        entry.enters.iter().filter_map(|&index| owners.get(index))
    }

    /// The functions in the new value that the old one has too, but with other code.
    fn edited_functions(&self, old: &Dependency, new: &Dependency) -> Vec<&'a Owner> {
        let names: AHashSet<_> = self.entered(0, old).map(|owner| &owner.name).collect();
        let mut seen: AHashSet<_> = self.entered(0, old).map(|owner| (&owner.name, owner.digest)).collect();
        let functions = self.entered(1, new).filter(|owner| owner.line.is_some());
        functions.filter(|it| names.contains(&it.name) && seen.insert((&it.name, it.digest))).collect()
    }

    /// Adds a phrase for each innermost part that differs between the values with these digests.
    /// `outer` holds the digests of the new values around this one.
    fn trace(&self, path: &str, digests: [&str; 2], outer: &mut Vec<String>, details: &mut Vec<String>) {
        let [Some(old), Some(new)] = [0, 1].map(|side| self.contents[side].get(digests[side])) else {
            return;
        };
        let already = details.len();
        let mut old_parts: AHashMap<_, _> = old.parts.iter().map(|part| (&part.name, part)).collect();
        outer.push(digests[1].into());
        for after in &new.parts {
            if details.len() > MOST_DETAILS {
                break;
            }
            match old_parts.remove(&after.name) {
                // A part that leads back to a value around it changes whenever that does.
                Some(before) if before.digest == after.digest || outer.contains(&after.digest) => {}
                Some(before) => self.trace_part(path, before, after, outer, details),
                None if old.is_complete() => {
                    details.push(transition(&path_to(path, &[after]), None, Some(&after.value)));
                }
                None => {}
            }
        }
        outer.pop();
        let removed = old.parts.iter().filter(|part| new.is_complete() && old_parts.contains_key(&part.name));
        for before in removed.take(MOST_DETAILS + 1) {
            details.push(transition(&path_to(path, &[before]), Some(&before.value), None));
        }
        let is_complete = old.is_complete() && new.is_complete();
        if !is_complete && old.count != new.count {
            details.insert(already, format!("{path}: {} -> {} items", old.count, new.count));
        } else if details.len() == already && is_complete && is_reordered(old, new) {
            details.push(format!("{path}: the order of its keys changed"));
        }
    }

    fn trace_part(
        &self,
        path: &str,
        old: &Part,
        new: &Part,
        outer: &mut Vec<String>,
        details: &mut Vec<String>,
    ) {
        let (path, already) = (path_to(path, &[new, old]), details.len());
        if old.value == new.value && outer.len() < MOST_LEVELS {
            self.trace(&path, [&old.digest, &new.digest], outer, details);
        }
        if details.len() == already {
            let show = |part: &Part, other: &Part| told_apart(&part.value, &part.digest, &other.value);
            details.push(transition(&path, Some(&show(old, new)), Some(&show(new, old))));
        }
    }
}

/// The path to a part, with the text of its key if either side knows that.
fn path_to(path: &str, sides: &[&Part]) -> String {
    let key = sides.iter().find_map(|part| part.spelled_key());
    format!("{path}{}", key.as_ref().unwrap_or(&sides[0].name))
}

fn is_reordered(old: &Contents, new: &Contents) -> bool {
    old.parts
        .iter()
        .zip(&new.parts)
        .any(|(before, after)| before.name != after.name && after.name.starts_with('['))
}

/// Such as ` at model.py:12`. Code that `exec` made from a string has no place to look at.
fn location(function: &Owner) -> Option<String> {
    let file = function.file.as_ref().filter(|file| *file != "<string>")?;
    Some(format!(" at {file}:{}", function.line?))
}
