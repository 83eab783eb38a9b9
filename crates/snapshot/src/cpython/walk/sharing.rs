//! Which names lead to one object, where code can tell.
//!
//! ```python
//! def f():
//!     a.n += 1
//!     return b.n
//! ```
//!
//! Only `a.n` and `b.n` are dependencies, yet the result also turns on whether `a is b`. So each step that
//! code takes, and each store, is noted as an *access* to its *holder*: the object, class, module or cell
//! in which the value lies. A holder is *written* if any code stores into it, or if it is mutable and
//! counts whole, since whoever is given it may change it. Once the walk is over, each access to a written
//! holder gets an edge to that holder's one node.
//!
//! Arrays whose memory overlaps, as that of `X` and `X[:10]` does, get edges to one holder too.
//!
//! For the same reason `TABLE[KEY]` is one item only if no code rebinds `KEY`. That is known too late, so
//! the walk is then done again, and does not trust that key.

use ahash::AHashMap;
use livescope_runtime::buffer::Buffer;
use livescope_runtime::class;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyModule, PyType};
use smallvec::SmallVec;

use super::{Coverage, Object, Walk};
use crate::cpython::classes::{is_immutable, is_written_in_python};
use crate::cpython::guard::{Address, instance_dict};
use crate::graph::NodeId;

/// An access, by its place among those of the walk.
#[derive(Clone, Copy)]
pub(crate) struct AccessId(u32);

/// A holder, and the name of one of its variables or `Address::NONE` for any part of it.
type Location = (Address, Address);

struct Access<'py> {
    /// The code that makes it.
    owner: NodeId,
    holder: Object<'py>,
    /// The variable or attribute, interned.
    name: Option<Object<'py>>,
    /// The access that gave the holder.
    base: Option<AccessId>,
    is_store: bool,
    /// Its value was used to pick one item or attribute of something else.
    is_key: bool,
}

impl Access<'_> {
    fn location(&self) -> Location {
        (Address::of(&self.holder), Address::of_optional(self.name.as_ref()))
    }
}

/// Where the items of a buffer lie.
struct Memory {
    node: NodeId,
    addresses: std::ops::Range<usize>,
    strides: SmallVec<[usize; 2]>,
}

/// Where keys must not be taken from, as earlier walks of the same target have found.
#[derive(Default)]
pub(super) struct Distrusted<'py> {
    /// The holders are kept, so that their addresses stay theirs.
    locations: AHashMap<Location, Object<'py>>,
    /// Set for the last walk that is allowed.
    pub is_everything: bool,
}

#[derive(Default)]
pub(super) struct Sharing<'py> {
    accesses: Vec<Access<'py>>,
    memories: Vec<Memory>,
    pub distrusted: Distrusted<'py>,
    /// Whether this walk has trusted a key that it should not have.
    pub has_misplaced_trust: bool,
}

impl<'py> Sharing<'py> {
    pub fn new(distrusted: Distrusted<'py>) -> Self {
        Self { distrusted, accesses: Vec::with_capacity(32), ..Self::default() }
    }
}

impl<'py> Walk<'_, 'py> {
    /// Notes that the running code reads a variable, attribute or item out of `holder`.
    pub(super) fn note_read(
        &mut self,
        holder: &Object<'py>,
        name: Option<&Object<'py>>,
        base: Option<AccessId>,
    ) -> Option<AccessId> {
        // The key must not depend on what is visited for the guard alone.
        (self.visit.coverage == self.coverage).then_some(())?;
        let (owner, holder, name) = (self.visit.node, holder.clone(), name.cloned());
        self.sharing.accesses.push(Access { owner, holder, name, base, is_store: false, is_key: false });
        Some(AccessId(self.sharing.accesses.len() as u32 - 1))
    }

    /// Notes that it stores to the variable `name` of `holder`, or to any part of it.
    pub(super) fn note_store(&mut self, holder: &Object<'py>, name: Option<&Object<'py>>) {
        if let Some(AccessId(index)) = self.note_read(holder, name, None) {
            self.sharing.accesses[index as usize].is_store = true;
        }
    }

    /// Whether other code may replace what the access gave, as far as is known.
    pub(super) fn may_be_rebound(&self, access: Option<AccessId>) -> bool {
        let Sharing { accesses, distrusted, .. } = &self.sharing;
        let is_listed =
            |AccessId(index)| distrusted.locations.contains_key(&accesses[index as usize].location());
        distrusted.is_everything || access.is_some_and(is_listed)
    }

    /// Notes that the walk relies on the access giving the same value when the code runs.
    pub(super) fn note_key(&mut self, access: Option<AccessId>) {
        access.into_iter().for_each(|AccessId(index)| self.sharing.accesses[index as usize].is_key = true);
    }

    /// Notes where the buffer that is being visited lies. That of a stand-in is an accident.
    pub(super) fn note_memory(&mut self, buffer: &Buffer<'py>) {
        if self.visit.stand_in_depth > 0 || buffer.size() == 0 {
            return;
        }
        let spans = buffer
            .shape()
            .iter()
            .zip(buffer.strides())
            .map(|(length, stride)| (length - 1).wrapping_mul(*stride));
        let (below, above) = spans.fold((0, 0), |(below, above): (isize, isize), span| {
            (below.wrapping_add(span.min(0)), above.wrapping_add(span.max(0)))
        });
        let last =
            if buffer.strides().is_empty() { buffer.size() } else { above as usize + buffer.item_size() };
        let addresses = buffer.address().wrapping_add_signed(below)..buffer.address().wrapping_add(last);
        let strides = buffer.strides().iter().map(|&stride| stride as usize).collect();
        self.sharing.memories.push(Memory { node: self.visit.node, addresses, strides });
    }

    /// Gives each of several buffers that overlap an edge, which says where in their memory it lies.
    pub(super) fn link_shared_memory(&mut self) {
        let mut memories = std::mem::take(&mut self.sharing.memories);
        memories.sort_unstable_by_key(|memory| memory.addresses.start);
        let mut rest = &memories[..];
        while let Some(first) = rest.first() {
            let mut end = first.addresses.end;
            let overlaps = |memory: &&Memory| {
                let is_inside = memory.addresses.start < end;
                end = end.max(memory.addresses.end);
                is_inside
            };
            let overlapping;
            (overlapping, rest) = rest.split_at(1 + rest[1..].iter().take_while(overlaps).count());
            if overlapping.len() > 1 {
                let holder = self.tasks.reserve();
                self.key.holder(holder);
                for memory in overlapping {
                    self.extend(memory.node);
                    let offset = memory.addresses.start - first.addresses.start;
                    self.link_holder(&[&[offset], &memory.strides[..]].concat(), holder);
                    self.key.close();
                }
            }
        }
    }

    /// Gives each access to a written holder its edges, and finds the keys that were wrongly trusted.
    pub(super) fn link_shared_holders(&mut self) -> PyResult<()> {
        let mut accesses = std::mem::take(&mut self.sharing.accesses);
        for index in (0..accesses.len()).rev() {
            if let (true, Some(AccessId(base))) = (accesses[index].is_key, accesses[index].base) {
                accesses[base as usize].is_key = true;
            }
        }
        let written = self.written_holders(&accesses)?;
        if written.values().all(Option::is_none) {
            return Ok(());
        }
        for of_one_owner in accesses.chunk_by(|first, second| first.owner == second.owner) {
            self.extend(of_one_owner[0].owner);
            for (ordinal, access) in of_one_owner.iter().enumerate() {
                self.py.check_signals()?;
                for (route, location) in locations(access).iter().enumerate() {
                    let Some(&Some(holder)) = written.get(location) else { continue };
                    self.link_holder(&[ordinal, route], holder);
                    if access.is_key {
                        self.sharing.has_misplaced_trust = true;
                        self.sharing.distrusted.locations.insert(access.location(), access.holder.clone());
                    }
                }
            }
            self.key.close();
        }
        Ok(())
    }

    /// For each location that is accessed, its node if it is written.
    fn written_holders(&mut self, accesses: &[Access<'py>]) -> PyResult<AHashMap<Location, Option<NodeId>>> {
        let mut written = AHashMap::with_capacity(accesses.len());
        written.extend(accesses.iter().flat_map(locations).map(|location| (location, None)));
        for node in 0..self.tasks.len() as NodeId {
            self.py.check_signals()?;
            let Some(object) = self.tasks.object(node).cloned() else { continue };
            let dict = own_dict(&object);
            let addresses = [Some(&object), dict.as_ref()].into_iter().flatten().map(Address::of);
            let whole_dict = dict.as_ref().and_then(|dict| self.tasks.node_of_value(dict, self.coverage));
            let is_accessed =
                addresses.clone().any(|address| written.contains_key(&(address, Address::NONE)));
            if !(is_accessed || whole_dict.is_some())
                || self.tasks.node_of_value(&object, self.coverage) != Some(node)
                || !self.is_mutable(&object)
            {
                continue;
            }
            // An instance and its `vars` are two objects with one content. The dict's node stands for both.
            if let Some(dict) = whole_dict {
                self.extend(node);
                self.link_holder(&[0, 0], dict);
                self.key.close();
            }
            for address in addresses {
                written.entry((address, Address::NONE)).and_modify(|it| *it = whole_dict.or(Some(node)));
            }
        }
        for access in accesses.iter().filter(|access| access.is_store) {
            let dict = own_dict(&access.holder).filter(|_| access.name.is_none());
            let location = dict.map_or(access.location(), |dict| (Address::of(&dict), Address::NONE));
            written.entry(location).or_default().get_or_insert_with(|| {
                let node = self.tasks.reserve();
                self.key.holder(node);
                node
            });
        }
        Ok(written)
    }

    fn link_holder(&mut self, access: &[usize], holder: NodeId) {
        if self.coverage == Coverage::KeyAndGuard {
            self.key.shared(self.tasks.reserve(), access, holder);
        }
    }

    /// Whether code that is given the object can change what others read from it.
    fn is_mutable(&mut self, object: &Object<'py>) -> bool {
        if let Ok(class) = object.cast::<PyType>() {
            is_written_in_python(class) && self.libraries.of_class(class).is_none()
        } else if let Ok(function) = object.cast::<PyFunction>() {
            self.libraries.of_function(function).is_none()
        } else if object.is_instance_of::<PyModule>() {
            instance_dict(object).is_some_and(|globals| self.libraries.of_namespace(&globals).is_none())
        } else {
            self.layout(&object.get_type()).has_identity
        }
    }
}

/// The `__dict__` of anything but a class.
fn own_dict<'py>(object: &Object<'py>) -> Option<Object<'py>> {
    (!object.is_instance_of::<PyType>()).then(|| instance_dict(object))?.map(Bound::into_any)
}

/// Everywhere that a write could change what the access finds: the holder, its dictionary, its classes.
fn locations(access: &Access<'_>) -> SmallVec<[Location; 6]> {
    let (holder, name) = access.location();
    let mut found = SmallVec::new();
    for address in [Some(holder), own_dict(&access.holder).as_ref().map(Address::of)].into_iter().flatten() {
        found.push((address, Address::NONE));
        found.extend((name != Address::NONE).then_some((address, name)));
    }
    let class = access.holder.cast::<PyType>().cloned().unwrap_or_else(|_| access.holder.get_type());
    if name != Address::NONE && !is_immutable(&class) {
        let others = class::mro(&class).into_iter().filter(|base| !base.is(&access.holder));
        found.extend(others.map(|base| (Address::of(&base), Address::NONE)));
    }
    found
}
