//! Which accesses may touch the same storage.
//!
//! - A *place* is a path from a variable, with each followed alias replaced by what it stands for.
//! - A *wildcard* is a key that cannot be told from other keys.
//! - A *family* is the places that differ only in their keys. Its place has a wildcard for each key.
//!
//! ```python
//! rows = table["a"]  # `rows` is an alias, so...
//! rows[0] = 1        # ...this stores to the place table["a"][0], of the family table[*][*]
//! table["b"][0]      # another place: not modified
//! table[k][0]        # `k` is a wildcard, so a store to any member of the family modifies this
//! ```

use ahash::AHashMap;
use livescope_anno::{Id, Table, define_id};
use livescope_qual_names::LiteralId;
use livescope_syntax::ast::bigint::Sign;
use livescope_syntax::{Constant, Symbol};

use crate::access::{AccessId, AccessKey, Source, Target};
use crate::reassigned::{Effect, find_reached};
use crate::scopes::{SlotId, top};
use crate::{Access, Activity, Mode, ScopeId};

define_id! {
    struct PlaceId;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Path {
    /// A name from outside as one outermost function sees it. An imported module counts as the global of its name.
    Outer(ScopeId, Symbol),
    Attribute(PlaceId, Symbol),
    Item(PlaceId, Option<LiteralId>),
}

struct Place {
    /// The frame that owns the root.
    frame: ScopeId,
    family: PlaceId,
    has_wildcard: bool,
    /// The mark that a store to this very place sets; on a family, a store with a wildcard.
    stored: Option<u32>,
    /// The mark that is set by a store to any place of this family.
    member_stored: Option<u32>,
}

struct Places {
    places: Table<PlaceId, Place>,
    by_path: AHashMap<Path, PlaceId>,
    by_slot: Table<SlotId, Option<PlaceId>>,
    marks: u32,
}

/// Sets `is_modified` on every access.
pub(crate) fn find_modified(activity: &mut Activity) {
    let count = activity.accesses.len();
    let mut places = Places {
        places: Table::with_capacity(count),
        by_path: AHashMap::with_capacity(count / 2),
        by_slot: Table::filled(None, activity.scopes.slots.len()),
        marks: 0,
    };
    // Where an access reads or stores, and where the object that it gives is also found.
    let mut located = Table::filled((PlaceId::from_index(0), PlaceId::from_index(0)), count);
    let mut effects = vec![Effect::default(); count];
    for index in 0..count {
        let id = activity.order[index];
        located[id] = places.locate(activity, id, &located);
        if activity.accesses[id].is_write() {
            effects[id.index()].sets = places.store(located[id].0);
        }
    }
    for id in activity.accesses.ids() {
        let access = &mut activity.accesses[id];
        // `from a import b` reads `a.b`.
        let is_member_import = matches!(access.target, Target::Variable { source: Source::Import(import), .. }
            if activity.imports[import as usize].member.is_some());
        let place = if is_member_import { located[id].1 } else { located[id].0 };
        let tests = places.conflicts(place);
        if places.places[place].frame == access.frame {
            effects[id.index()].tests = tests;
        } else {
            // A nested function may be called at any time, and more than once.
            access.is_modified = tests != [None, None];
        }
    }
    find_reached(&activity.graphs, &effects, places.marks, |index| {
        activity.accesses[AccessId::from_index(index)].is_modified = true
    });
}

impl Places {
    fn locate(
        &mut self,
        activity: &mut Activity,
        id: AccessId,
        located: &Table<AccessId, (PlaceId, PlaceId)>,
    ) -> (PlaceId, PlaceId) {
        let Access { target, mode, scope, .. } = activity.accesses[id];
        let unit = activity.scopes.scopes[scope].unit;
        let place = match target {
            Target::Attribute { base, name } => self.intern(Path::Attribute(located[base].1, name)),
            Target::Item { base, key } => {
                self.intern(Path::Item(located[base].1, distinct_key(activity, key, mode)))
            }
            Target::Variable { slot, name, .. } => {
                let Some(slot) = slot.filter(|&slot| activity.scopes.slots[slot].scope != top()) else {
                    let place = self.intern(Path::Outer(unit, name));
                    return (place, place);
                };
                let variable = &activity.scopes.slots[slot];
                let frame = activity.scopes.scopes[variable.scope].frame;
                let place = self.by_slot[slot].unwrap_or_else(|| self.add(frame, None, false));
                self.by_slot[slot] = Some(place);
                return match variable.source {
                    // Until a class binds its member, it reads the global.
                    _ if activity.scopes.is_class_member(slot) => {
                        (place, self.intern(Path::Outer(unit, name)))
                    }
                    Source::Alias(source) => (place, located[source].1),
                    Source::Import(import) => (place, self.imported(activity, import, unit)),
                    Source::Computed | Source::Instance(_) => (place, place),
                };
            }
        };
        (place, place)
    }

    fn imported(&mut self, activity: &mut Activity, import: u32, unit: ScopeId) -> PlaceId {
        let Activity { imports, symbols, .. } = activity;
        let import = &imports[import as usize];
        let mut parts = import.module.split('.').map(|part| symbols.intern(part));
        let package = self.intern(Path::Outer(unit, parts.next().expect("split gives at least one part")));
        let below = parts.filter(|_| !import.binds_top_package).chain(import.member);
        below.fold(package, |base, name| self.intern(Path::Attribute(base, name)))
    }

    fn intern(&mut self, path: Path) -> PlaceId {
        if let Some(&known) = self.by_path.get(&path) {
            return known;
        }
        let (base, erased) = match path {
            Path::Outer(unit, _) => {
                let place = self.add(unit, None, false);
                self.by_path.insert(path, place);
                return place;
            }
            Path::Attribute(base, name) => (base, Path::Attribute(self.places[base].family, name)),
            Path::Item(base, _) => (base, Path::Item(self.places[base].family, None)),
        };
        let family = (erased != path).then(|| self.intern(erased));
        let Place { frame, has_wildcard, .. } = self.places[base];
        let place = self.add(frame, family, has_wildcard || matches!(path, Path::Item(_, None)));
        self.by_path.insert(path, place);
        place
    }

    fn add(&mut self, frame: ScopeId, family: Option<PlaceId>, has_wildcard: bool) -> PlaceId {
        let family = family.unwrap_or(self.places.next_id());
        self.places.push(Place { frame, family, has_wildcard, stored: None, member_stored: None })
    }

    /// The marks that a store to `place` sets.
    fn store(&mut self, place: PlaceId) -> [Option<u32>; 2] {
        let Place { family, has_wildcard, .. } = self.places[place];
        let mut mark = |slot: &mut Option<u32>| {
            *slot.get_or_insert_with(|| {
                self.marks += 1;
                self.marks - 1
            })
        };
        let own = mark(&mut self.places[if has_wildcard { family } else { place }].stored);
        [Some(own), (has_wildcard || family != place).then(|| mark(&mut self.places[family].member_stored))]
    }

    /// The marks of the stores that may hit `place`.
    fn conflicts(&self, place: PlaceId) -> [Option<u32>; 2] {
        let Place { family, has_wildcard, stored, .. } = self.places[place];
        if has_wildcard {
            [self.places[family].member_stored, None]
        } else {
            [stored, self.places[family].stored]
        }
    }
}

/// The key, if no other literal can name the same item: `-1`, `1.0` and `True` all may mean `1`.
fn distinct_key(activity: &Activity, key: AccessKey, mode: Mode) -> Option<LiteralId> {
    let AccessKey::Literal(literal) = key else { return None };
    match activity.names.literal(literal) {
        Constant::Str(_) | Constant::Bytes(_) | Constant::None => Some(literal),
        // Deleting from a list moves the later items.
        Constant::Int(index) if index.sign() != Sign::Minus && mode != Mode::Delete => Some(literal),
        _ => None,
    }
}
