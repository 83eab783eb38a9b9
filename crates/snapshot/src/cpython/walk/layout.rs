//! What the instances of a class hold, and so how they are read.

use std::rc::Rc;

use livescope_namespace::cpython::class_member;
use livescope_runtime::intern;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use super::{Object, Walk};
use crate::cpython::bookkeeping::Bookkeeping;
use crate::cpython::classes::{
    is_slot, is_written_in_python, module_name, native_base, qualname, slots, stored,
};
use crate::cpython::guard::{Address, all_attributes};

/// What an instance holds besides its dictionary and slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Core {
    Nothing,
    Scalar,
    List,
    Tuple,
    Dict,
    Set,
    OrderedDict,
    DefaultDict,
    Deque,
    /// It is these attributes, and no more.
    Fields(&'static [&'static str]),
    /// It is these attributes, and any that its user has put on it, as on a function.
    Wrapper(&'static [&'static str]),
    /// It shows the one mapping that it refers to.
    MappingView,
    /// It never changes, and is what it pickles as.
    Frozen,
    /// Only its buffer or the pickle protocol can tell.
    Foreign,
}

/// How far a class departs from the pickling of its built-in base.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pickling {
    Inherited,
    OwnState,
    OwnReduce,
}

pub(super) struct Layout<'py> {
    pub class: Bound<'py, PyType>,
    pub core: Core,
    /// Whether the class is the very one that its core is known by, and not a subclass.
    pub is_exact: bool,
    pub is_library: bool,
    pub pickling: Pickling,
    pub bookkeeping: Bookkeeping,
    /// The names and descriptors of the `__slots__`.
    pub slots: Vec<(Object<'py>, Object<'py>)>,
}

/// The standard classes, and NumPy's, that are not read as any other would be.
fn known_core(module: &str, name: &str) -> Option<Core> {
    Some(match (module, name) {
        ("builtins", "int" | "float" | "complex" | "str" | "bytes") => Core::Scalar,
        ("builtins", "list") => Core::List,
        ("builtins", "tuple") => Core::Tuple,
        ("builtins", "dict") => Core::Dict,
        ("builtins", "set" | "frozenset") => Core::Set,
        ("collections", "OrderedDict") => Core::OrderedDict,
        ("collections", "defaultdict") => Core::DefaultDict,
        ("collections", "deque") => Core::Deque,
        ("types", "SimpleNamespace") => Core::Nothing,
        ("builtins", "mappingproxy" | "dict_keys" | "dict_values" | "dict_items") => Core::MappingView,
        ("builtins", "method") => Core::Fields(&["__func__", "__self__"]),
        ("builtins", "staticmethod" | "classmethod") => Core::Wrapper(&["__func__"]),
        ("builtins", "property") => Core::Fields(&["fget", "fset", "fdel"]),
        ("builtins", "cell") => Core::Fields(&["cell_contents"]),
        ("builtins", "slice") => Core::Fields(&["start", "stop", "step"]),
        ("builtins", "super") => Core::Fields(&["__thisclass__", "__self__"]),
        ("functools", "partial") => Core::Wrapper(&["func", "args", "keywords"]),
        ("functools", "_lru_cache_wrapper") => Core::Wrapper(&[]),
        ("functools", "cached_property") => Core::Fields(&["func", "attrname"]),
        ("functools", "singledispatchmethod") => Core::Fields(&["dispatcher"]),
        ("types", "GenericAlias") => Core::Fields(&["__origin__", "__args__", "__unpacked__"]),
        ("types", "UnionType") | ("typing", "Union") => Core::Fields(&["__args__"]),
        ("typing" | "annotationlib", "ForwardRef") => Core::Fields(&["__forward_arg__", "__arg__"]),
        ("typing", "TypeVar" | "ParamSpec" | "TypeVarTuple") => Core::Fields(&[
            "__name__",
            "__bound__",
            "__constraints__",
            "__default__",
            "__covariant__",
            "__contravariant__",
            "__infer_variance__",
        ]),
        ("typing", "TypeAliasType") => Core::Fields(&["__name__", "__value__"]),
        ("typing", "NewType") => Core::Fields(&["__name__", "__supertype__"]),
        ("typing", "_BaseGenericAlias" | "_SpecialForm" | "ParamSpecArgs" | "ParamSpecKwargs")
        | (
            "builtins",
            "range" | "frozendict" | "method-wrapper" | "wrapper_descriptor" | "method_descriptor",
        )
        | ("builtins", "member_descriptor" | "getset_descriptor")
        | ("collections" | "_collections", "_tuplegetter")
        | ("operator", "itemgetter" | "attrgetter" | "methodcaller")
        | ("datetime", "date" | "time" | "timedelta" | "timezone")
        | ("zoneinfo", "ZoneInfo")
        | ("decimal", "Decimal")
        | ("fractions", "Fraction")
        | ("pathlib" | "pathlib._local", "PurePath")
        | ("re", "Pattern")
        | ("uuid", "UUID")
        | ("numpy", "dtype" | "number" | "bool" | "bool_" | "datetime64") => Core::Frozen,
        ("builtins", "classmethod_descriptor") => Core::Fields(&["__objclass__", "__name__"]),
        _ => return None,
    })
}

pub(super) fn is_unhashable(class: &Bound<'_, PyType>) -> bool {
    slots(class)
        .tp_hash
        .is_some_and(|hash| hash as usize == ffi::PyObject_HashNotImplemented as *const () as usize)
}

pub(super) fn compares_by_identity(class: &Bound<'_, PyType>) -> bool {
    let py = class.py();
    let equals = |class| class_member(class, intern!(py, "__eq__")).map(|member| Address::of(&member));
    equals(class) == equals(&py.get_type::<PyAny>())
}

impl<'py> Walk<'_, 'py> {
    pub(super) fn layout(&mut self, class: &Bound<'py, PyType>) -> Rc<Layout<'py>> {
        if let Some(known) = self.layouts.get(&Address::of(class)) {
            return known.clone();
        }
        let layout = Rc::new(self.find_layout(class));
        self.layouts.insert(Address::of(class), layout.clone());
        layout
    }

    fn find_layout(&mut self, class: &Bound<'py, PyType>) -> Layout<'py> {
        let py = self.py;
        let native = native_base(class);
        let (mut known, mut is_enum, mut own_slots) = (None, false, Vec::new());
        for base in class.mro().iter().filter_map(|base| base.cast_into::<PyType>().ok()) {
            let (module, name) = (module_name(&base), qualname(&base));
            is_enum |= module == "enum" && name == "Enum";
            // A subclass written in C may hold more than its base does.
            let fits = |core: &Core| *core == Core::Frozen || base.is(&native) || is_written_in_python(&base);
            known =
                known.or_else(|| known_core(&module, &name).filter(fits).map(|core| (core, base.is(class))));
            if is_written_in_python(&base) {
                let mut members = Vec::new();
                all_attributes(&base, Bookkeeping::Class, &[], |part| {
                    members.push(part.clone());
                    true
                });
                let own = members.chunks_exact(2).filter(|pair| is_slot(&pair[1]));
                own_slots.extend(own.map(|pair| (pair[0].clone(), pair[1].clone())));
            }
        }
        let is_bare = slots(&native).tp_basicsize == slots(&py.get_type::<PyAny>()).tp_basicsize;
        let (core, is_exact) = known.unwrap_or((if is_bare { Core::Nothing } else { Core::Foreign }, false));
        let overrides = |name: &Bound<'py, PyString>| {
            let member = |class| class_member(class, name).map(|member| Address::of(&member));
            member(class) != member(&native)
        };
        let pickling = if is_enum {
            Pickling::Inherited
        } else if overrides(intern!(py, "__reduce_ex__"))
            || overrides(intern!(py, "__reduce__"))
            || self.reducer(class).is_some()
        {
            Pickling::OwnReduce
        } else if overrides(intern!(py, "__getstate__")) {
            Pickling::OwnState
        } else {
            Pickling::Inherited
        };
        let bookkeeping = match core {
            _ if is_enum => Bookkeeping::EnumMember,
            Core::Fields(_) | Core::Wrapper(_) => Bookkeeping::Wrapper,
            _ => Bookkeeping::Instance,
        };
        let is_library = self.libraries.of_class(class).is_some();
        Layout { class: class.clone(), core, is_exact, is_library, pickling, bookkeeping, slots: own_slots }
    }

    /// What `copyreg.pickle` has registered for the class.
    pub(super) fn reducer(&self, class: &Bound<'py, PyType>) -> Option<Object<'py>> {
        let table = stored(&self.libraries.modules.get_item("copyreg").ok()??, "dispatch_table")?;
        table.cast::<pyo3::types::PyDict>().ok()?.get_item(class).ok()?
    }
}
