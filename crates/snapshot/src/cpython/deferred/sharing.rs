//! Which names lead to one object, where code can tell.
//!
//! ```python
//! def f():
//!     a.n += 1
//!     return b.n
//! ```
//!
//! The result depends on whether `a is b`, which no dependency says. So each step that code takes, and each store,
//! is noted as an *access* to its *holder*: the object, class, module or cell in which the value lies. A holder is
//! *written* if any code stores into it, or if it is mutable and keyed whole, since whoever is given it may change
//! it. Once the walk is over, each access to a written holder gets an edge to that holder's one node.
//!
//! For the same reason `TABLE[KEY]` is one item only if no code rebinds `KEY`. That is known too late, so
//! the walk is then done again, and does not trust that key.

use ahash::{AHashMap, AHashSet};
use livescope_digest::NodeId;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{Address, class, intern};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyType};
use smallvec::SmallVec;

use crate::cpython::Object;
use crate::cpython::reader::Reader;
use crate::cpython::sink::Sink;

/// The index of an access among those of the walk.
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

    /// Everywhere that a write could change what it finds: the holder, its dictionary, its classes.
    fn locations(&self) -> SmallVec<[Location; 6]> {
        let (holder, name) = self.location();
        let mut found = SmallVec::new();
        for address in [Some(holder), own_dict(&self.holder).as_ref().map(Address::of)].into_iter().flatten()
        {
            found.push((address, Address::NONE));
            found.extend((name != Address::NONE).then_some((address, name)));
        }
        let class = self.holder.cast::<PyType>().cloned().unwrap_or_else(|_| self.holder.get_type());
        if name != Address::NONE && !class::is_immutable(&class) {
            let others = class::mro(&class).into_iter().filter(|base| !base.is(&self.holder));
            found.extend(others.map(|base| (Address::of(&base), Address::NONE)));
        }
        found
    }
}

/// Where keys must not be taken from, as earlier walks of the same target have found.
#[derive(Default)]
pub(crate) struct Distrusted<'py> {
    /// The holders are kept, so that their addresses stay theirs.
    locations: AHashMap<Location, Object<'py>>,
    /// Set for the last walk that is allowed.
    pub is_everything: bool,
}

#[derive(Default)]
pub(crate) struct Accesses<'py> {
    list: Vec<Access<'py>>,
    pub distrusted: Distrusted<'py>,
    /// Whether this walk has trusted a key that it should not have.
    pub has_trusted_wrongly: bool,
}

impl<'py> Accesses<'py> {
    /// Notes that the code of `owner` reads a variable, attribute or item out of `holder`.
    pub fn note_read(
        &mut self,
        owner: NodeId,
        holder: &Object<'py>,
        name: Option<&Object<'py>>,
        base: Option<AccessId>,
    ) -> AccessId {
        self.list.reserve(if self.list.is_empty() { 32 } else { 1 });
        self.list.push(Access {
            owner,
            holder: holder.clone(),
            name: name.cloned(),
            base,
            is_store: false,
            is_key: false,
        });
        AccessId(self.list.len() as u32 - 1)
    }

    /// Notes that it stores to the variable `name` of `holder`, or to any part of it.
    pub fn note_store(&mut self, owner: NodeId, holder: &Object<'py>, name: Option<&Object<'py>>) {
        let AccessId(index) = self.note_read(owner, holder, name, None);
        self.list[index as usize].is_store = true;
    }

    /// Notes that the walk relies on the access giving the same value when the code runs.
    pub fn note_key(&mut self, access: Option<AccessId>) {
        let mut next = access;
        while let Some(AccessId(index)) = next {
            let access = &mut self.list[index as usize];
            next = access.base.filter(|_| !access.is_key);
            access.is_key = true;
        }
    }

    /// Whether other code may replace what the access gave, as far as is known.
    pub fn may_be_rebound(&self, AccessId(index): AccessId) -> bool {
        let Distrusted { locations, is_everything } = &self.distrusted;
        *is_everything
            || !locations.is_empty() && locations.contains_key(&self.list[index as usize].location())
    }

    pub fn holders_read_from(&self) -> AHashSet<Address> {
        self.list.iter().filter(|access| !access.is_store).map(|access| Address::of(&access.holder)).collect()
    }
}

/// Gives each access to a written holder its edges, and finds the keys that were wrongly trusted.
pub(super) fn link_written_holders<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
) -> PyResult<()> {
    let accesses = std::mem::take(&mut sink.deferred.accesses.list);
    let written = written_holders(reader, sink, &accesses)?;
    if written.values().all(Option::is_none) {
        return Ok(());
    }
    for of_one_owner in accesses.chunk_by(|first, second| first.owner == second.owner) {
        sink.reopen(of_one_owner[0].owner);
        for (ordinal, access) in of_one_owner.iter().enumerate() {
            reader.py.check_signals()?;
            for (route, location) in access.locations().iter().enumerate() {
                let Some(&Some(holder)) = written.get(location) else { continue };
                sink.link_holder(&[ordinal, route], holder);
                // `sys.modules[__name__]` hands on its module, and nobody renames one.
                let is_module_name = || {
                    location.1 == Address::NONE
                        && access.name.as_ref().is_some_and(|it| it.is(intern!(reader.py, "__name__")))
                };
                if access.is_key && !is_module_name() {
                    let accesses = &mut sink.deferred.accesses;
                    accesses.has_trusted_wrongly = true;
                    accesses.distrusted.locations.insert(access.location(), access.holder.clone());
                }
            }
        }
    }
    Ok(())
}

/// For each location that is accessed, its node if it is written.
fn written_holders<'py>(
    reader: &mut Reader<'_, 'py>,
    sink: &mut Sink<'_, 'py>,
    accesses: &[Access<'py>],
) -> PyResult<AHashMap<Location, Option<NodeId>>> {
    let mut written = AHashMap::with_capacity(accesses.len());
    written.extend(accesses.iter().flat_map(Access::locations).map(|location| (location, None)));
    for node in 0..sink.tasks.len() as NodeId {
        reader.py.check_signals()?;
        let Some(object) = sink.tasks.value(node).cloned() else { continue };
        let dict = own_dict(&object);
        let addresses = [Some(&object), dict.as_ref()].into_iter().flatten().map(Address::of);
        let whole_dict = dict.as_ref().and_then(|dict| sink.tasks.node_of_value(dict));
        let is_accessed = addresses.clone().any(|address| written.contains_key(&(address, Address::NONE)));
        if !(is_accessed || whole_dict.is_some())
            || sink.tasks.node_of_value(&object) != Some(node)
            || !is_mutable(reader, &object)
        {
            continue;
        }
        // An instance and its `vars` are two objects with one content. The dict's node stands for both.
        if let Some(dict) = whole_dict {
            sink.reopen(node);
            sink.link_holder(&[0, 0], dict);
        }
        for address in addresses {
            written.entry((address, Address::NONE)).and_modify(|it| *it = whole_dict.or(Some(node)));
        }
    }
    for access in accesses.iter().filter(|access| access.is_store) {
        let dict = own_dict(&access.holder).filter(|_| access.name.is_none());
        let location = dict.map_or(access.location(), |dict| (Address::of(&dict), Address::NONE));
        written.entry(location).or_default().get_or_insert_with(|| sink.new_holder());
    }
    Ok(written)
}

/// Whether code that is given the object can change what others read from it.
fn is_mutable<'py>(reader: &mut Reader<'_, 'py>, object: &Object<'py>) -> bool {
    if let Ok(class) = object.cast::<PyType>() {
        class::is_written_in_python(class) && reader.libraries.of_class(class).is_none()
    } else if let Ok(function) = object.cast::<PyFunction>() {
        reader.libraries.of_function(function).is_none()
    } else if object.is_instance_of::<PyModule>() {
        reader.library_module(object).is_none()
    } else {
        reader.layout(&object.get_type()).has_identity
    }
}

/// The `__dict__` of anything but a class.
fn own_dict<'py>(object: &Object<'py>) -> Option<Object<'py>> {
    if object.is_instance_of::<PyType>() { None } else { instance_dict(object).map(Bound::into_any) }
}
