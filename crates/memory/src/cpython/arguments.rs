//! Repeating, on a hit, what a run did to its arguments in place.
//!
//! The objects inside the arguments are numbered in an order that is the same for equal arguments. The new
//! contents of those that changed are pickled with the result, and refer to the old objects by number. So the
//! hit keeps identities: a function that fits a model and returns it gives back the caller's own model.

use std::path::Path;

use ahash::AHashMap;
use livescope_observe::Digest;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{class, descriptor};
use livescope_snapshot::cpython::Options;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyList, PyString, PyType};

use super::binding::is_scalar;
use super::generators::Classes;
use super::keys::{digest, key_with, quiet};
use super::{Object, is_instance, pickling};

/// Packages whose objects cannot change, or are output that no key counts.
const CONSTANT_PACKAGES: [&str; 13] = [
    "datetime",
    "decimal",
    "fractions",
    "pathlib",
    "re",
    "uuid",
    "logging",
    "threading",
    "_thread",
    "_io",
    "tqdm",
    "joblib",
    "livescope",
];

/// How an object is looked into, and changed.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// A hit never has to change it.
    Constant,
    /// Attributes only.
    Instance,
    Tuple,
    /// A list or a deque.
    Sequence,
    Dict,
    Set,
    Bytes,
    Array,
    Frame,
    Tensor,
    /// A change to it can be noticed, but not repeated.
    Sealed,
}

impl Layout {
    fn of<'py>(object: &Object<'py>, generators: &Classes<'py>) -> Self {
        let class = class::of(object);
        let module = class::module_name(&class);
        let package = module.split('.').next().unwrap_or_default();
        if object.is_instance_of::<PyType>()
            || object.is_instance_of::<PyFunction>()
            || object.is_instance_of::<PyModule>()
            || CONSTANT_PACKAGES.contains(&package)
            || generators.include(object)
            || is_instance(object, "enum", "Enum")
            || is_instance(object, "numpy", "generic")
        {
            return Self::Constant;
        } else if is_instance(object, "pandas.core.generic", "NDFrame") {
            return Self::Frame;
        } else if is_instance(object, "torch", "Tensor") {
            return Self::Tensor;
        }
        match &*class::name(&class::native_base(&class)) {
            _ if package == "pandas" => Self::Sealed,
            "object" | "SimpleNamespace" | "method" | "partial" => Self::Instance,
            "tuple" => Self::Tuple,
            "list" | "deque" => Self::Sequence,
            "dict" | "OrderedDict" | "defaultdict" => Self::Dict,
            "set" => Self::Set,
            "bytearray" => Self::Bytes,
            "ndarray" => Self::Array,
            _ => Self::Sealed,
        }
    }

    fn has_data(self) -> bool {
        matches!(self, Self::Bytes | Self::Array | Self::Frame | Self::Tensor)
    }

    /// What holds the data of such an object.
    fn data<'py>(self, object: &Object<'py>) -> PyResult<Object<'py>> {
        let py = object.py();
        match self {
            Self::Array => py.import("numpy")?.call_method1("asarray", (object,)),
            Self::Tensor => {
                let gradient = if object.getattr("is_leaf")?.is_truthy()? {
                    object.getattr("grad")?
                } else {
                    py.None().into_bound(py)
                };
                Ok((object.call_method0("detach")?, gradient, object.getattr("requires_grad")?)
                    .into_pyobject(py)?
                    .into_any())
            }
            _ => Ok(object.clone()),
        }
    }

    /// What must stay the same for the data to be copied back in place.
    fn form(self, object: &Object<'_>) -> PyResult<String> {
        Ok(match self {
            Self::Array => format!(
                "{} {} {}",
                object.getattr("shape")?,
                object.getattr("dtype")?,
                object.getattr("flags")?.getattr("writeable")?
            ),
            Self::Tensor => format!(
                "{} {} {}",
                object.getattr("shape")?,
                object.getattr("dtype")?,
                object.getattr("device")?
            ),
            _ => String::new(),
        })
    }

    fn set_data(self, object: &Object<'_>, data: &Object<'_>) -> PyResult<()> {
        let py = object.py();
        match self {
            Self::Array => self.data(object)?.set_item(py.Ellipsis(), data),
            Self::Tensor => {
                object.getattr("data")?.call_method1("copy_", (data.get_item(0)?,))?;
                object.setattr("grad", data.get_item(1)?)?;
                object.call_method1("requires_grad_", (data.get_item(2)?,)).map(drop)
            }
            Self::Frame => {
                object.call_method1("_update_inplace", (data,))?;
                object.setattr("attrs", data.getattr("attrs")?)?;
                if is_instance(object, "pandas", "Series") {
                    object.setattr("name", data.getattr("name")?)
                } else {
                    Ok(())
                }
            }
            _ => object.set_item(pyo3::types::PySlice::full(py), data),
        }
    }
}

/// The objects that one object refers to. A dict's items are its keys and values in turn.
struct Contents {
    items: Vec<Py<PyAny>>,
    attributes: Vec<(Py<PyAny>, Py<PyAny>)>,
}

impl Contents {
    /// It goes through the native base class, so that none of the user's methods run.
    fn of(object: &Object<'_>, layout: Layout) -> PyResult<Self> {
        let (mut items, mut attributes) = (Vec::new(), Vec::new());
        if matches!(layout, Layout::Constant | Layout::Sealed | Layout::Frame | Layout::Tensor) {
            return Ok(Self { items, attributes });
        }
        let class = class::of(object);
        let base = class::native_base(&class);
        match layout {
            Layout::Dict => {
                for pair in base.call_method1("items", (object,))?.try_iter()? {
                    items.extend(<[_; 2]>::from(pair?.extract::<(Py<PyAny>, Py<PyAny>)>()?));
                }
            }
            Layout::Tuple | Layout::Sequence | Layout::Set => {
                for item in base.call_method1("__iter__", (object,))?.try_iter()? {
                    items.push(item?.unbind());
                }
            }
            Layout::Instance if livescope_runtime::is_method(object) => {
                items.push(object.getattr("__self__")?.unbind())
            }
            Layout::Instance if is_instance(object, "functools", "partial") => {
                for name in ["func", "args", "keywords"] {
                    items.push(object.getattr(name)?.unbind());
                }
            }
            _ => {}
        }
        if let Some(dict) = instance_dict(object) {
            attributes.extend(dict.copy()?.iter().map(|(name, value)| (name.unbind(), value.unbind())));
        }
        for (name, slot) in slots(&class) {
            attributes.extend(
                descriptor::read(&slot, object).map(|value| (name.into_any().unbind(), value.unbind())),
            );
        }
        Ok(Self { items, attributes })
    }

    fn is_same(&self, other: &Self) -> bool {
        self.items.len() == other.items.len()
            && self.attributes.len() == other.attributes.len()
            && self.items.iter().zip(&other.items).all(|(one, other)| one.is(other))
            && self
                .attributes
                .iter()
                .zip(&other.attributes)
                .all(|(one, other)| one.0.is(&other.0) && one.1.is(&other.1))
    }

    /// The objects to number, each with a label. Named ones go by name, since their order may not be in the key.
    fn children<'py>(&self, py: Python<'py>, layout: Layout) -> Vec<(String, Object<'py>)> {
        let label = |name: &Py<PyAny>| {
            name.bind(py).cast_exact::<PyString>().map(ToString::to_string).unwrap_or_default()
        };
        let is_object = |value: &Py<PyAny>| !is_scalar(value.bind(py));
        let mut children = Vec::new();
        for (index, item) in
            self.items.iter().enumerate().filter(|(_, item)| layout != Layout::Set && is_object(item))
        {
            let name = if layout == Layout::Dict { label(&self.items[index & !1]) } else { String::new() };
            children.push((name, item.bind(py).clone()));
        }
        let attributes = self.attributes.iter().filter(|(_, value)| is_object(value));
        children.extend(attributes.map(|(name, value)| (label(name), value.bind(py).clone())));
        children.sort_by(|one, other| one.0.cmp(&other.0));
        children
    }
}

fn slots<'py>(class: &Bound<'py, PyType>) -> Vec<(Bound<'py, PyString>, Object<'py>)> {
    let classes = class::mro(class)
        .iter()
        .filter_map(|it| it.cast_into::<PyType>().ok())
        .filter(class::is_written_in_python);
    classes.flat_map(|class| class::declared_slots(&class).unwrap_or_default()).collect()
}

/// The number of a changed object, with its new items, attributes and data.
pub(super) type Change = (usize, Vec<Py<PyAny>>, Vec<(Py<PyAny>, Py<PyAny>)>, Option<Py<PyAny>>);

/// The objects inside a call's arguments, in the order of their numbers.
pub(super) struct Parts {
    all: Vec<(Py<PyAny>, Layout, Contents)>,
    numbers: AHashMap<usize, usize>,
    /// A digest of which object holds which. If it is equal, so is the meaning of the numbers.
    pub shape: Digest,
}

impl Parts {
    pub fn of(arguments: &Bound<'_, PyDict>) -> PyResult<Self> {
        let py = arguments.py();
        let (generators, mut layouts) = (Classes::loaded(py), AHashMap::new());
        let (mut objects, mut all) = (vec![arguments.clone().into_any()], Vec::new());
        let (mut numbers, mut shape) = (AHashMap::new(), blake3::Hasher::new());
        while let Some(object) = objects.get(all.len()).cloned() {
            py.check_signals()?;
            let layout =
                *layouts.entry(object.get_type_ptr()).or_insert_with(|| Layout::of(&object, &generators));
            let contents = Contents::of(&object, layout)?;
            shape.update(&[0xff, layout as u8]);
            for (label, child) in contents.children(py, layout) {
                let number = *numbers.entry(child.as_ptr().addr()).or_insert(objects.len());
                if number == objects.len() {
                    objects.push(child);
                }
                shape.update(label.as_bytes()).update(&(number as u64).to_le_bytes());
            }
            all.push((object.unbind(), layout, contents));
        }
        Ok(Self { all, numbers, shape: shape.finalize().into() })
    }

    /// Whether the value is a container or an instance inside the arguments.
    pub fn has_mutable(&self, value: &Object<'_>) -> bool {
        let layout = self.numbers.get(&value.as_ptr().addr()).map(|&number| self.all[number].1);
        matches!(layout, Some(Layout::Instance | Layout::Sequence | Layout::Dict | Layout::Set))
    }

    pub fn write(&self, result: &Object<'_>, changes: Vec<Change>, path: &Path) -> PyResult<()> {
        let (py, numbers) = (result.py(), self.numbers.clone());
        let pickler = pickling::subclass(py, "Pickler", "persistent_id", move |object| {
            Ok(numbers.get(&object.as_ptr().addr()).into_pyobject(object.py())?.unbind())
        })?;
        pickling::with_file(py, path, "wb", |file| {
            pickler.call1((file, pickling::PROTOCOL))?.call_method1("dump", ((result, changes),)).map(drop)
        })
    }

    /// Makes the stored changes, and gives the result. Nothing is changed unless all of it loads.
    pub fn replay<'py>(&self, py: Python<'py>, path: &Path) -> PyResult<Object<'py>> {
        // The class lives until the collector finds it, so it must not keep the arguments.
        let objects = PyList::new(py, self.all.iter().map(|(object, ..)| object))?;
        let shared = objects.clone().unbind();
        let unpickler = pickling::subclass(py, "Unpickler", "persistent_load", move |number| {
            Ok(shared.bind(number.py()).get_item(number.extract()?)?.unbind())
        })?;
        let loaded =
            pickling::with_file(py, path, "rb", |file| unpickler.call1((file,))?.call_method0("load"));
        objects.call_method0("clear")?;
        let (result, changes): (Object<'py>, Vec<Change>) = loaded?.extract()?;
        for change in changes {
            if let Some((object, layout, _)) = self.all.get(change.0) {
                apply(object.bind(py), *layout, change)?;
            }
        }
        Ok(result)
    }
}

fn apply(object: &Object<'_>, layout: Layout, (_, items, attributes, data): Change) -> PyResult<()> {
    let (py, class) = (object.py(), class::of(object));
    if let Some(data) = data {
        layout.set_data(object, data.bind(py))?;
    }
    if matches!(layout, Layout::Frame | Layout::Tensor) {
        return Ok(());
    }
    let base = class::native_base(&class);
    if matches!(layout, Layout::Dict | Layout::Sequence | Layout::Set) {
        base.call_method1("clear", (object,))?;
    }
    match layout {
        Layout::Dict => {
            for pair in items.chunks_exact(2) {
                base.call_method1("__setitem__", (object, &pair[0], &pair[1]))?;
            }
        }
        Layout::Sequence => drop(base.call_method1("extend", (object, items))?),
        Layout::Set => drop(base.call_method1("update", (object, items))?),
        _ => {}
    }
    let values = PyDict::from_sequence(&attributes.into_pyobject(py)?)?;
    for (name, slot) in slots(&class) {
        if let Some(value) = values.get_item(&name)? {
            slot.call_method1("__set__", (object, value))?;
            values.del_item(name)?;
        } else if descriptor::read(&slot, object).is_some() {
            slot.call_method1("__delete__", (object,))?;
        }
    }
    if !values.is_empty() || instance_dict(object).is_some() {
        let dict =
            instance_dict(object).map_or_else(|| object.getattr("__dict__"), |it| Ok(it.into_any()))?;
        dict.call_method0("clear")?;
        dict.call_method1("update", (values,))?;
    }
    Ok(())
}

/// The arguments as they were before a run.
pub(super) struct Before {
    pub parts: Parts,
    /// By number: the key and the form of each object's data.
    data: AHashMap<usize, (Digest, String)>,
    sealed: Option<Digest>,
}

impl Before {
    pub fn of(arguments: &Bound<'_, PyDict>, options: &Options) -> PyResult<Self> {
        let (py, parts) = (arguments.py(), Parts::of(arguments)?);
        let mut data = AHashMap::new();
        for (number, (object, layout, _)) in
            parts.all.iter().enumerate().filter(|(_, part)| part.1.has_data())
        {
            let object = object.bind(py);
            data.insert(number, (digest(&layout.data(object)?, quiet(py, options))?, layout.form(object)?));
        }
        Ok(Self { sealed: sealed_key(py, &parts, options)?, parts, data })
    }

    /// What has changed since, or why a hit could not repeat that.
    pub fn changes(&self, py: Python<'_>, options: &Options) -> PyResult<Result<Vec<Change>, String>> {
        let refusal = |what| {
            Ok(Err(format!(
                "it changes {what} in an argument, and a hit could not do the same (pass it a copy)"
            )))
        };
        if sealed_key(py, &self.parts, options)? != self.sealed {
            return refusal("an object of an extension type");
        }
        let mut changes = Vec::new();
        for (number, (object, layout, before)) in self.parts.all.iter().enumerate() {
            let (object, mut new_data) = (object.bind(py), None);
            if let Some((key, form)) = self.data.get(&number) {
                let data = layout.data(object)?;
                if layout.form(object)? != *form {
                    return refusal("the shape, type or flags of an array");
                }
                if digest(&data, quiet(py, options))? != *key {
                    // A read-only view changes with the array behind it.
                    if *layout == Layout::Array && form.ends_with("False") {
                        return refusal("the memory behind a read-only array");
                    }
                    // The object itself would be pickled as its number.
                    new_data = Some(if data.is(object) { data.call_method0("copy")? } else { data }.unbind());
                }
            }
            let now = Contents::of(object, *layout)?;
            if new_data.is_some() || !now.is_same(before) {
                changes.push((number, now.items, now.attributes, new_data));
            }
        }
        Ok(Ok(changes))
    }
}

fn sealed_key(py: Python<'_>, parts: &Parts, options: &Options) -> PyResult<Option<Digest>> {
    let sealed: Vec<_> =
        parts.all.iter().filter(|part| part.1 == Layout::Sealed).map(|part| &part.0).collect();
    if sealed.is_empty() { Ok(None) } else { key_with(PyList::new(py, sealed)?.as_any(), options) }
}
