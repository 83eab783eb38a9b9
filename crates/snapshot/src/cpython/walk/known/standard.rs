//! The rows of the standard library.

use pyo3::prelude::*;
use pyo3::types::PyFrozenSet;

use super::{Part, Parts, Row};
use crate::cpython::walk::Object;
use crate::cpython::walk::values::layout::Contents;

pub(super) fn row(package: &str, name: &str) -> Option<Row> {
    Some(match (package, name) {
        ("builtins", "memoryview") => Row::GENERAL.hiding(&[
            ("c_contiguous", "strides"),
            ("contiguous", "strides"),
            ("f_contiguous", "strides"),
            ("obj", "obj"),
            ("readonly", "readonly"),
            ("strides", "strides"),
        ]),
        ("builtins", "BaseException") => Row::GENERAL.hiding(&[
            ("__cause__", "__cause__"),
            ("__context__", "__context__"),
            ("__suppress_context__", "__suppress_context__"),
            ("__traceback__", "__traceback__"),
        ]),
        ("weakref", "WeakKeyDictionary" | "WeakValueDictionary") => Row::data(live_items, WEAK_MACHINERY),
        ("_weakrefset", "WeakSet") => Row::data(live_members, WEAK_MACHINERY),
        _ => Row::holding(contents(package, name)?),
    })
}

const WEAK_MACHINERY: &[&str] = &["data", "_dirty_len", "_iterating", "_pending_removals", "_remove"];

fn live_items<'py>(mapping: &Object<'py>) -> Parts<'py> {
    let items = mapping.call_method0("items")?.try_iter()?;
    items.map(|item| item?.extract().map(|(key, value)| Some(Part::Item(key, value)))).collect()
}

fn live_members<'py>(set: &Object<'py>) -> Parts<'py> {
    let members = set.py().get_type::<PyFrozenSet>().call1((set,))?;
    Ok(Some(vec![Part::Attribute("members", members)]))
}

fn contents(package: &str, name: &str) -> Option<Contents> {
    Some(match (package, name) {
        ("builtins", "int" | "float" | "complex" | "str" | "bytes") => Contents::Scalar,
        ("logging", "Logger" | "LoggerAdapter" | "Handler")
        | ("_thread", "lock" | "RLock")
        | ("threading", "_RLock" | "Condition" | "Semaphore" | "Barrier")
        | ("asyncio", "Lock" | "Condition" | "Semaphore" | "Barrier")
        | ("multiprocessing", "SemLock" | "Condition") => Contents::Output,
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
        | ("pathlib", "PurePath")
        | ("re", "Pattern")
        | ("uuid", "UUID") => Contents::Frozen,
        ("builtins", "classmethod_descriptor") => Contents::Fields(&["__objclass__", "__name__"]),
        _ => return None,
    })
}
