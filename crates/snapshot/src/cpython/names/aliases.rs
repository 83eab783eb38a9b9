//! What a read is called once local aliases are followed: after `c = cfg`, `c.M` means `cfg.M`.

use std::borrow::Cow;

use ahash::{AHashMap, AHashSet};
use livescope_activity::{Key, Origin, Read, ReadId, Reads, Step};
use livescope_anno::Table;
use livescope_qual_names::{Name, NameId, Names, QualName};
use livescope_runtime::code::Code;
use livescope_syntax::mangle;
use pyo3::prelude::*;

use crate::cpython::reader::Ignore;

/// Each line of `b = T[a][a]` doubles a followed name. One with more parts than this stays as written.
const MAX_PARTS: u32 = 32;

pub(super) struct AliasedNames<'a> {
    reads: &'a Reads,
    names: Cow<'a, Names>,
    followed: Table<ReadId, Followed>,
}

#[derive(Clone, Copy)]
struct Followed {
    name: NameId,
    parts: u32,
    /// The first read that has the same value on entry. Equal names in two scopes need not.
    first: ReadId,
}

/// The reads that `ignore` names. One spelling may mean different things in different scopes.
pub(super) struct IgnoredReads(AHashSet<(NameId, Step)>);

impl IgnoredReads {
    pub fn has(&self, read: &Read) -> bool {
        !self.0.is_empty() && self.0.contains(&(read.name, read.step))
    }
}

impl<'a> AliasedNames<'a> {
    pub fn of(reads: &'a Reads) -> Self {
        let mut names = Cow::Borrowed(reads.names());
        let mut followed: Table<ReadId, _> =
            reads.iter().map(|(first, read)| Followed { name: read.name, parts: 1, first }).collect();
        let (mut outer, mut steps) = (AHashMap::with_capacity(16), AHashMap::with_capacity(16));
        for &id in reads.evaluation_order() {
            let read = &reads[id];
            if let Some(first) = read.same_as.filter(|&first| reads[first].name == read.name) {
                followed[id] = followed[first];
                continue;
            }
            let (name, step, parts) = match (read.step, &names[read.name]) {
                (Step::Variable(variable), _) => {
                    match reads[variable].origin {
                        Origin::Alias(source) => followed[id] = followed[source],
                        origin @ (Origin::Outer | Origin::Global) => {
                            let variable = (reads[variable].name, origin == Origin::Outer);
                            followed[id].first = *outer.entry(variable).or_insert(id);
                        }
                        _ => followed[id].first = *steps.entry(read.step).or_insert(id),
                    }
                    continue;
                }
                (Step::Attribute { base, name: mangled }, &Name::Attribute { name, .. }) => {
                    let base = followed[base];
                    let step = Step::Attribute { base: base.first, name: mangled };
                    (Name::Attribute { base: base.name, name }, step, base.parts + 1)
                }
                (Step::Item { base, key: Key::Read(key) }, _) => {
                    let (base, key) = (followed[base], followed[key]);
                    let step = Step::Item { base: base.first, key: Key::Read(key.first) };
                    (Name::Item { base: base.name, key: key.name }, step, base.parts + key.parts)
                }
                (Step::Item { base, key: literal }, &Name::Item { key, .. }) => {
                    let base = followed[base];
                    let step = Step::Item { base: base.first, key: literal };
                    (Name::Item { base: base.name, key }, step, base.parts + 1)
                }
                _ => continue,
            };
            let name = match parts <= MAX_PARTS {
                true => names.get(name).unwrap_or_else(|| names.to_mut().intern(name)),
                false => read.name,
            };
            let first = *steps.entry(step).or_insert(id);
            followed[id] = Followed { name, parts: parts.min(MAX_PARTS + 1), first };
        }
        Self { reads, names, followed }
    }

    /// The name that a dependency goes by: as written, unless that is a bare alias.
    pub fn listed(&self, read: ReadId) -> NameId {
        let is_written = self.reads[read].step.base().is_some() || self.followed[read].parts > MAX_PARTS;
        if is_written { self.reads[read].name } else { self.followed[read].name }
    }

    /// For each listed name, the first line that reads it.
    pub fn first_lines(&self) -> AHashMap<NameId, u32> {
        let mut lines = AHashMap::new();
        for (id, read) in self.reads.iter().filter(|(_, read)| read.position.line > 0) {
            let first = lines.entry(self.listed(id)).or_insert(read.position.line);
            *first = read.position.line.min(*first);
        }
        lines
    }

    /// The first read that has the same value on entry.
    pub fn first_equal(&self, read: ReadId) -> ReadId {
        self.followed[read].first
    }

    pub fn qual_name(&self, name: NameId) -> QualName {
        self.names.qual_name(name, self.reads.symbols())
    }

    /// The reads that `ignore` names, as written or through an alias.
    pub fn ignored(
        &self,
        ignore: &Ignore<'_, '_>,
        code: &Code<'_>,
        applies_to_parameters: bool,
    ) -> IgnoredReads {
        let reads = self.reads;
        let is_parameter =
            |read: &Read| matches!(read.step, Step::Variable(it) if reads[it].origin == Origin::Parameter);
        let found = ignore.find(|name| {
            let names: Vec<_> =
                spellings(name, code).filter_map(|it| self.names.find(&it, reads.symbols())).collect();
            let named = reads.iter().filter(|&(id, read)| {
                (names.contains(&read.name) || names.contains(&self.followed[id].name))
                    && (applies_to_parameters || !is_parameter(read))
            });
            Some(named.map(|(_, read)| (read.name, read.step)).collect::<Vec<_>>())
                .filter(|it| !it.is_empty())
        });
        IgnoredReads(found.into_iter().flatten().collect())
    }
}

/// The name, and how the compiler may have stored it in this code: `self.__x` is `self._K__x` in `class K`.
fn spellings(name: &QualName, code: &Code<'_>) -> impl Iterator<Item = QualName> {
    let (written, mut all) = (name.to_string(), vec![name.clone()]);
    if written.contains("__") {
        // The qualified name does not say which of its parts is the class.
        for class in code.qualified_name().to_string_lossy().split('.') {
            let parts = written.split('.').map(|part| mangle(class, part).unwrap_or_else(|| part.to_owned()));
            all.extend(parts.collect::<Vec<_>>().join(".").parse());
        }
    }
    all.into_iter()
}
