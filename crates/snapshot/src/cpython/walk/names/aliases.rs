//! What a read is called once local aliases are followed: after `c = cfg`, `c.M` means `cfg.M`.

use std::borrow::Cow;

use ahash::AHashSet;
use livescope_activity::{Key, Origin, Read, ReadId, Reads, Step};
use livescope_anno::Table;
use livescope_qual_names::{Name, NameId, Names, QualName};

pub(crate) struct AliasedNames<'a> {
    reads: &'a Reads,
    names: Cow<'a, Names>,
    followed: Table<ReadId, NameId>,
}

/// The reads that `ignore` names. One spelling may mean different things in different scopes.
pub(crate) struct Ignored(AHashSet<(NameId, Step)>);

impl Ignored {
    pub fn has(&self, read: &Read) -> bool {
        self.0.contains(&(read.name, read.step))
    }
}

impl<'a> AliasedNames<'a> {
    pub fn of(reads: &'a Reads) -> Self {
        let mut names = Cow::Borrowed(reads.names());
        let mut followed: Table<ReadId, NameId> = reads.iter().map(|(_, read)| read.name).collect();
        for &id in reads.evaluation_order() {
            let read = &reads[id];
            let name = match (read.step, &names[read.name]) {
                (Step::Variable(variable), _) => {
                    if let Origin::Alias(source) = reads[variable].origin {
                        followed[id] = followed[source];
                    }
                    continue;
                }
                (Step::Attribute { base, .. }, &Name::Attribute { name, .. }) => {
                    Name::Attribute { base: followed[base], name }
                }
                (Step::Item { base, key: Key::Read(key) }, _) => {
                    Name::Item { base: followed[base], key: followed[key] }
                }
                (Step::Item { base, .. }, &Name::Item { key, .. }) => {
                    Name::Item { base: followed[base], key }
                }
                _ => continue,
            };
            followed[id] = names.get(name).unwrap_or_else(|| names.to_mut().intern(name));
        }
        Self { reads, names, followed }
    }

    /// The name that a dependency goes by: as written, unless that is a bare alias.
    pub fn listed(&self, read: ReadId) -> NameId {
        if self.reads[read].step.base().is_some() { self.reads[read].name } else { self.followed[read] }
    }

    pub fn qual_name(&self, name: NameId) -> QualName {
        self.names.qual_name(name, self.reads.symbols())
    }

    pub fn ignored(&self, ignore: &[QualName]) -> Ignored {
        let names: AHashSet<_> =
            ignore.iter().filter_map(|name| self.names.find(name, self.reads.symbols())).collect();
        let reads = self
            .reads
            .iter()
            .filter(|&(id, read)| names.contains(&read.name) || names.contains(&self.followed[id]));
        Ignored(reads.map(|(_, read)| (read.name, read.step)).collect())
    }
}
