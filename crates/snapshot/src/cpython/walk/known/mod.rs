//! What the walk knows about particular libraries. It goes by names, and imports none of them.

mod calls;
mod environment;
mod extensions;
mod outputs;
mod padding;

use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyFunction, PySuper};

use super::Object;
use super::values::layout::Contents;
use crate::cpython::classes::stored_text;
pub(super) use calls::*;
pub(super) use environment::*;
pub(super) use extensions::*;
pub(super) use outputs::*;
pub(super) use padding::*;

/// What the instances of a library's class hold, if they are not read as any others would be.
pub(super) fn contents(module: &str, name: &str) -> Option<Contents> {
    Some(match (module, name) {
        ("builtins", "int" | "float" | "complex" | "str" | "bytes") => Contents::Scalar,
        _ if is_output(module, name) => Contents::Output,
        ("os", "_Environ") => Contents::Environment,
        ("builtins", "list") => Contents::List,
        ("builtins", "tuple") => Contents::Tuple,
        ("builtins", "dict") => Contents::Dict,
        ("builtins", "set" | "frozenset") => Contents::Set,
        ("collections", "OrderedDict") => Contents::OrderedDict,
        ("collections", "defaultdict") => Contents::DefaultDict,
        ("collections", "deque") => Contents::Deque,
        ("types", "SimpleNamespace") => Contents::Nothing,
        ("builtins", "mappingproxy" | "dict_keys" | "dict_values" | "dict_items") => Contents::MappingView,
        ("builtins", "method") => Contents::Fields(&["__func__", "__self__"]),
        ("builtins", "staticmethod" | "classmethod") => Contents::Wrapper(&["__func__"]),
        ("builtins", "property") => Contents::Fields(&["fget", "fset", "fdel"]),
        ("builtins", "cell") => Contents::Fields(&["cell_contents"]),
        ("builtins", "slice") => Contents::Fields(&["start", "stop", "step"]),
        ("builtins", "super") => Contents::Fields(&["__thisclass__", "__self__"]),
        ("functools", "partial") => Contents::Wrapper(&["func", "args", "keywords"]),
        ("functools", "_lru_cache_wrapper") => Contents::Memoizer,
        ("functools", "cached_property") => Contents::Fields(&["func", "attrname"]),
        ("functools", "singledispatchmethod") => Contents::Fields(&["dispatcher"]),
        ("types", "GenericAlias") => Contents::Fields(&["__origin__", "__args__", "__unpacked__"]),
        ("types", "UnionType") | ("typing", "Union") => Contents::Fields(&["__args__"]),
        ("typing" | "annotationlib", "ForwardRef") => Contents::Fields(&["__forward_arg__", "__arg__"]),
        ("typing", "TypeVar" | "ParamSpec" | "TypeVarTuple") => Contents::Fields(&[
            "__name__",
            "__bound__",
            "__constraints__",
            "__default__",
            "__covariant__",
            "__contravariant__",
            "__infer_variance__",
        ]),
        ("typing", "TypeAliasType") => Contents::Fields(&["__name__", "__value__"]),
        ("typing", "NewType") => Contents::Fields(&["__name__", "__supertype__"]),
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
        | ("re" | "_regex" | "regex._regex", "Pattern")
        | ("uuid", "UUID")
        | ("numpy", "dtype" | "number" | "bool" | "bool_" | "datetime64") => Contents::Frozen,
        ("builtins", "classmethod_descriptor") => Contents::Fields(&["__objclass__", "__name__"]),
        _ => return None,
    })
}

/// The function's name, if it is a standard one that reaches whatever a string names.
pub(super) fn reaches_by_name(value: &Object<'_>) -> Option<String> {
    (value.is_instance_of::<PyFunction>() || value.is_instance_of::<PyCFunction>()).then_some(())?;
    let name = stored_text(value, "__name__")?;
    let modules: &[&str] = match &*name {
        "eval" | "exec" | "globals" => &["builtins"],
        "__import__" => &["builtins", "_frozen_importlib", "importlib._bootstrap"],
        "import_module" => &["importlib"],
        _ => return None,
    };
    modules.contains(&&*stored_text(value, "__module__")?).then_some(name)
}

/// Whether it is a builtin that takes the receiver, or any local, out of its caller's frame.
pub(super) fn looks_at_frame(value: &Object<'_>) -> bool {
    value.is(value.py().get_type::<PySuper>())
        || value.is_instance_of::<PyCFunction>()
            && matches!(
                stored_text(value, "__name__").as_deref(),
                Some("locals" | "vars" | "eval" | "exec" | "_getframe")
            )
}

/// Whether reading this attribute, of anything, reaches objects that the code does not name.
pub(super) fn reaches_unnamed(attribute: &str) -> bool {
    matches!(attribute, "__subclasses__" | "__globals__" | "f_globals" | "f_locals" | "f_builtins")
}

/// Whether the buffer of this class, written in C, is all that its instances hold.
pub(super) fn is_only_a_buffer(module: &str, name: &str) -> bool {
    matches!(
        (module, name),
        ("builtins", "bytearray" | "memoryview")
            | ("pickle", "PickleBuffer")
            | ("array", "array")
            | ("numpy", "ndarray")
    )
}

/// An attribute that code may read, and the dotted path from the instance to what then counts.
pub(crate) type HiddenAttribute = (&'static str, &'static str);

/// What neither the buffer nor the pickle of an instance shows. Layout counts only for code that asks for it.
pub(super) fn hidden_attributes(module: &str, name: &str) -> Option<&'static [HiddenAttribute]> {
    Some(match (module, name) {
        ("numpy", "ndarray") => &[
            ("__array_interface__", "strides"),
            ("base", "base"),
            ("ctypes", "strides"),
            ("flags", "flags.num"),
            ("metadata", "dtype.metadata"),
            ("strides", "strides"),
        ],
        ("builtins", "memoryview") => &[
            ("c_contiguous", "strides"),
            ("contiguous", "strides"),
            ("f_contiguous", "strides"),
            ("obj", "obj"),
            ("readonly", "readonly"),
            ("strides", "strides"),
        ],
        ("builtins", "BaseException") => &[
            ("__cause__", "__cause__"),
            ("__context__", "__context__"),
            ("__suppress_context__", "__suppress_context__"),
            ("__traceback__", "__traceback__"),
        ],
        _ => return None,
    })
}
