//! What the instances of a class hold, and so how they are read.

use std::cell::Cell;

use livescope_inspect_compat::cpython::Registration;
use livescope_installed::cpython::Libraries;
use livescope_rules::{self as rules, Extractor, InstanceKind, Row};
use livescope_runtime::class::{self, is_written_in_python};
use livescope_runtime::{Address, intern};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::cpython::Object;
use crate::cpython::bookkeeping::Bookkeeping;

/// How far a class departs from the pickling of its built-in base.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pickling {
    Inherited,
    OwnState,
    OwnReduce,
}

pub(crate) struct Layout<'py> {
    pub class: Bound<'py, PyType>,
    pub kind: InstanceKind,
    /// Whether the class is the very one that its kind is known by, and not a subclass.
    pub is_exact: bool,
    pub is_library: bool,
    /// Whether the class or a base comes from an installed distribution.
    pub has_installed_base: bool,
    /// Whether a library's base class has methods that may read anything of an instance.
    pub has_active_base: bool,
    pub registration: Option<Registration<'py>>,
    /// Whether code can tell one instance under two names from two equal ones.
    pub has_identity: bool,
    /// The rows of the class and of its bases, nearest first.
    pub rows: Vec<Row>,
    /// Whether a row says all that is keyed of an instance.
    pub is_described: bool,
    /// Whether the user has written `__getstate__`, `__reduce__` or `__reduce_ex__`.
    pub has_users_pickling: bool,
    /// Whether its buffer, if it has one, is all that an instance holds besides its attributes.
    pub is_only_a_buffer: bool,
    pub may_have_padding: bool,
    /// Whether it has a `write`, as a stream has.
    pub can_be_written_to: bool,
    pub pickling: Pickling,
    pub bookkeeping: Bookkeeping,
    /// The names and descriptors of the `__slots__`.
    pub slots: Vec<(Object<'py>, Object<'py>)>,
    /// Whether a store into an instance runs no code. It is worked out on first use.
    pub stores_plainly: Cell<Option<bool>>,
}

impl<'py> Layout<'py> {
    pub fn of(class: &Bound<'py, PyType>, libraries: &mut Libraries<'_, 'py>) -> Self {
        let (py, native) = (class.py(), class::native_base(class));
        let (mut rows, mut slots, mut listed) = (Vec::new(), Vec::new(), None);
        let (mut is_enum, mut has_installed_base, mut has_active_base) = (false, false, false);
        for base in class::mro(class).iter().filter_map(|base| base.cast_into::<PyType>().ok()) {
            let (module, name, is_python) =
                (class::module_name(&base), class::qualname(&base), is_written_in_python(&base));
            // A user's package may have a library's name.
            let row = rules::row(&module, &name).filter(|_| !is_python || libraries.is_installed(&module));
            let row = row.or_else(|| rules::generated::row_of_decorated(&base).filter(|_| is_python));
            // A subclass written in C may hold more than its base does.
            let fits = |kind: &InstanceKind| {
                matches!(kind, InstanceKind::Frozen | InstanceKind::Output(_))
                    || base.is(&native)
                    || is_python
            };
            listed = listed.or_else(|| Some((row?.kind.filter(fits)?, base.is(class))));
            rows.extend(row);
            is_enum |= module == "enum" && name == "Enum";
            if !rules::extensions::has_inert_bases(module.split('.').next().unwrap_or_default())
                && let Some(release) = libraries.of_class(&base)
            {
                has_installed_base |= &*release != "python";
                has_active_base |= is_python;
            }
            let declared = class::declared_slots(&base).unwrap_or_default();
            slots.extend(declared.into_iter().map(|(name, descriptor)| (name.into_any(), descriptor)));
        }
        let is_bare = class::basic_size(&native) == class::basic_size(&py.get_type::<PyAny>());
        let (kind, is_exact) =
            listed.unwrap_or((if is_bare { InstanceKind::Plain } else { InstanceKind::Native }, false));
        let has_users_pickling = has_users_pickling(class, libraries);
        // Users who write their own pickling have said what matters.
        let is_described =
            !has_users_pickling && rows.iter().any(|row| row.is_read_directly || row.extractor.is_some());
        let is_read_directly = is_enum || is_described && rows.iter().any(|row| row.is_read_directly);
        let is_library = libraries.of_class(class).is_some();
        let (native_module, native_name) = (class::module_name(&native), class::qualname(&native));
        Self {
            class: class.clone(),
            kind,
            is_exact,
            is_library,
            has_installed_base,
            has_active_base,
            registration: Registration::of(class),
            has_identity: has_identity(class, kind, is_library),
            rows,
            is_described,
            has_users_pickling,
            is_only_a_buffer: rules::is_only_a_buffer(&native_module, &native_name),
            may_have_padding: rules::padding::may_have_padding(&native_module, &native_name),
            can_be_written_to: class::member(class, intern!(py, "write")).is_some(),
            pickling: if is_read_directly { Pickling::Inherited } else { pickling(class, &native) },
            bookkeeping: match kind {
                _ if is_enum => Bookkeeping::EnumMember,
                InstanceKind::Fields(_) | InstanceKind::Wrapper(_) | InstanceKind::Memoizer => {
                    Bookkeeping::Wrapper
                }
                _ if is_described && class::member(class, intern!(py, "__call__")).is_some() => {
                    Bookkeeping::Wrapper
                }
                _ => Bookkeeping::Instance,
            },
            slots,
            stores_plainly: Cell::new(None),
        }
    }

    pub fn extractor(&self) -> Option<Extractor> {
        self.rows.iter().find_map(|row| row.extractor).filter(|_| self.is_described)
    }

    pub fn is_output(&self) -> bool {
        matches!(self.kind, InstanceKind::Output(_))
    }
}

fn has_same_member(one: &Bound<'_, PyType>, other: &Bound<'_, PyType>, name: &Bound<'_, PyString>) -> bool {
    let member = |class| class::member(class, name).map(|member| Address::of(&member));
    member(one) == member(other)
}

fn pickling(class: &Bound<'_, PyType>, native: &Bound<'_, PyType>) -> Pickling {
    let (py, overrides) = (class.py(), |name| !has_same_member(class, native, name));
    if overrides(intern!(py, "__reduce_ex__"))
        || overrides(intern!(py, "__reduce__"))
        || class::reducer(class).is_some()
    {
        Pickling::OwnReduce
    } else if overrides(intern!(py, "__getstate__")) {
        Pickling::OwnState
    } else {
        Pickling::Inherited
    }
}

fn has_users_pickling<'py>(class: &Bound<'py, PyType>, libraries: &mut Libraries<'_, 'py>) -> bool {
    let py = class.py();
    let names = [intern!(py, "__getstate__"), intern!(py, "__reduce__"), intern!(py, "__reduce_ex__")];
    let mut methods = names.into_iter().filter_map(|name| class::member(class, name)?.cast_into().ok());
    methods.any(|method| libraries.of_function(&method).is_none())
}

fn has_identity(class: &Bound<'_, PyType>, kind: InstanceKind, is_library: bool) -> bool {
    let py = class.py();
    match kind {
        InstanceKind::Fields(names) => names == ["cell_contents"],
        InstanceKind::Frozen
        | InstanceKind::MappingView
        | InstanceKind::Output(_)
        | InstanceKind::Environment => false,
        _ if !is_library && is_written_in_python(class) && kind != InstanceKind::Tuple => true,
        InstanceKind::Plain | InstanceKind::Native | InstanceKind::Wrapper(_) | InstanceKind::Memoizer => {
            class::is_unhashable(class)
                || has_same_member(class, &py.get_type::<PyAny>(), intern!(py, "__eq__"))
        }
        _ => class::is_unhashable(class),
    }
}
