//! The rows of the standard library.

use livescope_runtime::unless_raised;
use pyo3::prelude::*;
use pyo3::types::PyFrozenSet;

use crate::InstanceKind;
use crate::Object;
use crate::{HiddenAttribute, Piece, Pieces, Row};

/// What a function holds that is keyed only if some code reads it.
pub const FUNCTION_DETAILS: &[HiddenAttribute] = &[
    ("__closure__", "__closure__"),
    ("__type_params__", "__type_params__"),
    ("co_consts", "__code__.co_consts"),
    ("co_filename", "__code__.co_filename"),
    ("co_firstlineno", "__code__.co_firstlineno"),
    ("co_name", "__code__.co_name"),
    ("co_qualname", "__code__.co_qualname"),
];

/// The same for a class.
pub const CLASS_DETAILS: &[HiddenAttribute] =
    &[("__firstlineno__", "__firstlineno__"), ("__static_attributes__", "__static_attributes__")];

/// What its workers run first can affect their results. Python 3.14 keeps that in a closure.
pub(crate) const POOL: Row =
    Row::of_kind(InstanceKind::Output(&["_initializer", "_initargs", "_create_worker_context"]));

pub(crate) fn row(package: &str, name: &str) -> Option<Row> {
    Some(match (package, name) {
        ("builtins", "memoryview") => Row::DEFAULT.hiding(&[
            ("c_contiguous", "strides"),
            ("contiguous", "strides"),
            ("f_contiguous", "strides"),
            ("obj", "obj"),
            ("readonly", "readonly"),
            ("strides", "strides"),
        ]),
        ("builtins", "BaseException") => Row::DEFAULT.hiding(&[
            ("__cause__", "__cause__"),
            ("__context__", "__context__"),
            ("__suppress_context__", "__suppress_context__"),
            ("__traceback__", "__traceback__"),
        ]),
        ("logging", "Logger" | "LoggerAdapter") => Row::of_kind(InstanceKind::Output(&[])).hiding(&[
            ("getEffectiveLevel", "getEffectiveLevel()"),
            ("isEnabledFor", "getEffectiveLevel()"),
            ("isEnabledFor", "manager.disable"),
        ]),
        ("weakref", "WeakKeyDictionary" | "WeakValueDictionary") => Row::data(live_items, WEAK_MACHINERY),
        ("_weakrefset", "WeakSet") => Row::data(live_members, WEAK_MACHINERY),
        ("weakref", "ReferenceType") => Row::data(referent, &[]),
        ("concurrent", "Executor") | ("multiprocessing", "Pool") => POOL,
        ("_io", "_IOBase") => Row { is_output: Some(is_write_only), ..Row::DEFAULT }.hiding(&[
            ("closed", "closed"),
            ("encoding", "encoding"),
            ("mode", "mode"),
            ("name", "name"),
            ("tell", "tell()"),
        ]),
        ("_thread", "_local") => Row::data(this_threads_attributes, &[]),
        ("_contextvars", "ContextVar") => Row::data(current_value, &[]),
        ("itertools", "count") => Row::data(representation, &[]),
        _ => Row::of_kind(kind(package, name)?),
    })
}

const WEAK_MACHINERY: &[&str] = &["data", "_dirty_len", "_iterating", "_pending_removals", "_remove"];

fn live_items<'py>(mapping: &Object<'py>) -> Pieces<'py> {
    let items = mapping.call_method0("items")?.try_iter()?;
    items.map(|item| item?.extract().map(|(key, value)| Some(Piece::Item(key, value)))).collect()
}

fn live_members<'py>(set: &Object<'py>) -> Pieces<'py> {
    let members = set.py().get_type::<PyFrozenSet>().call1((set,))?;
    Ok(Some(vec![Piece::Attribute("members", members)]))
}

fn referent<'py>(reference: &Object<'py>) -> Pieces<'py> {
    Ok(Some(vec![Piece::Value(reference.call0()?)]))
}

fn is_write_only(file: &Object<'_>) -> PyResult<bool> {
    // A closed file refuses to say what it can do.
    if file.getattr("closed")?.is_truthy()? {
        return Ok(!file.getattr("mode")?.extract::<String>()?.contains(['r', '+']));
    }
    Ok(file.call_method0("writable")?.is_truthy()? && !file.call_method0("readable")?.is_truthy()?)
}

fn this_threads_attributes<'py>(local: &Object<'py>) -> Pieces<'py> {
    Ok(Some(vec![Piece::of(local, "__dict__")?]))
}

fn current_value<'py>(variable: &Object<'py>) -> Pieces<'py> {
    let value = unless_raised(variable.py(), variable.call_method0("get"))?;
    let mut pieces = vec![Piece::of(variable, "name")?];
    pieces.extend(value.map(|value| Piece::Attribute("value", value)));
    Ok(Some(pieces))
}

/// From Python 3.14 on, only its `repr` shows the state of a counter.
fn representation<'py>(counter: &Object<'py>) -> Pieces<'py> {
    Ok(Some(vec![Piece::Value(counter.repr()?.into_any())]))
}

fn kind(package: &str, name: &str) -> Option<InstanceKind> {
    Some(match (package, name) {
        ("builtins", "int" | "float" | "complex" | "str" | "bytes") => InstanceKind::Scalar,
        ("logging", "Handler")
        | ("_thread", "lock" | "RLock")
        | ("threading", "_RLock" | "Condition" | "Semaphore" | "Barrier")
        | ("asyncio", "Lock" | "Condition" | "Semaphore" | "Barrier" | "AbstractEventLoop")
        | ("multiprocessing", "SemLock" | "Condition") => InstanceKind::Output(&[]),
        ("os", "_Environ") => InstanceKind::Environment,
        ("builtins", "list") => InstanceKind::List,
        ("builtins", "tuple") => InstanceKind::Tuple,
        ("builtins", "dict") => InstanceKind::Dict,
        ("builtins", "set" | "frozenset") => InstanceKind::Set,
        ("collections", "OrderedDict") => InstanceKind::OrderedDict,
        ("collections", "defaultdict") => InstanceKind::DefaultDict,
        ("collections", "deque") => InstanceKind::Deque,
        ("types", "SimpleNamespace") => InstanceKind::Plain,
        ("builtins", "mappingproxy" | "dict_keys" | "dict_values" | "dict_items") => {
            InstanceKind::MappingView
        }
        ("builtins", "method") => InstanceKind::Fields(&["__func__", "__self__"]),
        ("builtins", "staticmethod" | "classmethod") => InstanceKind::Wrapper(&["__func__"]),
        ("builtins", "property") => InstanceKind::Fields(&["fget", "fset", "fdel"]),
        ("builtins", "cell") => InstanceKind::Fields(&["cell_contents"]),
        ("builtins", "slice") => InstanceKind::Fields(&["start", "stop", "step"]),
        ("builtins", "super") => InstanceKind::Fields(&["__thisclass__", "__self__"]),
        ("_struct", "Struct") => InstanceKind::Fields(&["format"]),
        ("functools", "partial") => InstanceKind::Wrapper(&["func", "args", "keywords"]),
        ("functools", "_lru_cache_wrapper") => InstanceKind::Memoizer,
        ("functools", "cached_property") => InstanceKind::Fields(&["func", "attrname"]),
        ("functools", "singledispatchmethod") => InstanceKind::Fields(&["dispatcher"]),
        ("types", "GenericAlias") => InstanceKind::Fields(&["__origin__", "__args__", "__unpacked__"]),
        ("types", "UnionType") | ("typing", "Union") => InstanceKind::Fields(&["__args__"]),
        ("typing" | "annotationlib", "ForwardRef") => {
            InstanceKind::Fields(&["__forward_arg__", "__arg__", "__forward_module__"])
        }
        ("typing", "TypeVar" | "ParamSpec" | "TypeVarTuple") => InstanceKind::Fields(&[
            "__name__",
            "__bound__",
            "__constraints__",
            "__default__",
            "__covariant__",
            "__contravariant__",
            "__infer_variance__",
        ]),
        ("typing", "TypeAliasType") => InstanceKind::Fields(&["__name__", "__value__", "__type_params__"]),
        ("typing", "NewType") => InstanceKind::Fields(&["__name__", "__supertype__"]),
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
        | ("uuid", "UUID") => InstanceKind::Frozen,
        ("builtins", "classmethod_descriptor") => InstanceKind::Fields(&["__objclass__", "__name__"]),
        _ => return None,
    })
}
