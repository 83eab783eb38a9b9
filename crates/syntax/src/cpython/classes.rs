//! The interpreter's `ast` classes, matched with the schema.

use ahash::AHashMap;
use livescope_runtime::Once;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyType};

use crate::generated::kinds::{LAYOUTS, TAGS};
use crate::layout::Layout;

pub(super) struct Classes {
    /// By kind; `None` for one that this Python lacks.
    pub nodes: Vec<Option<NodeClass>>,
    /// Maps a class's address to its index in `nodes`.
    by_address: AHashMap<usize, usize>,
    /// The shared instance of each tag, by family.
    pub tags: Vec<Vec<Py<PyAny>>>,
    /// `lineno`, `col_offset`, `end_lineno`, `end_col_offset`
    pub position_names: [Py<PyString>; 4],
}

pub(super) struct NodeClass {
    pub layout: &'static Layout,
    pub class: Py<PyType>,
    /// By the schema's field; `None` for one that this Python lacks.
    pub field_names: Vec<Option<Py<PyString>>>,
    /// The fields that this Python has and the schema lacks.
    pub unknown_fields: Vec<String>,
    /// An instance dictionary with every key: copying it is faster than growing one.
    pub template: Py<PyDict>,
}

impl Classes {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static CLASSES: Once<Classes> = Once::new();
        CLASSES.get_or_try_init(py, || Self::load(py))
    }

    /// The entry for exactly this class. Bases are not searched.
    pub fn of_exact(&self, class: &Bound<'_, PyType>) -> Option<&NodeClass> {
        self.nodes[*self.by_address.get(&class.as_ptr().addr())?].as_ref()
    }

    fn load(py: Python<'_>) -> PyResult<Self> {
        let module = py.import("_ast")?;
        let position_names = ["lineno", "col_offset", "end_lineno", "end_col_offset"]
            .map(|name| PyString::intern(py, name).unbind());
        let nodes = LAYOUTS.iter().map(|layout| {
            let class = module.getattr_opt(layout.name)?;
            class.map(|class| NodeClass::load(layout, class.cast_into()?, &position_names)).transpose()
        });
        let instance = |name: &&str| Ok(module.getattr(name)?.call0()?.unbind());
        let tags = TAGS.iter().map(|(_, members)| members.iter().map(instance).collect());
        let nodes: Vec<Option<NodeClass>> = nodes.collect::<PyResult<_>>()?;
        let present = nodes.iter().enumerate().filter_map(|(index, node)| Some((node.as_ref()?, index)));
        Ok(Self {
            by_address: present.map(|(node, index)| (node.class.as_ptr().addr(), index)).collect(),
            nodes,
            tags: tags.collect::<PyResult<_>>()?,
            position_names,
        })
    }
}

impl NodeClass {
    fn load(
        layout: &'static Layout,
        class: Bound<'_, PyType>,
        position_names: &[Py<PyString>],
    ) -> PyResult<Self> {
        let py = class.py();
        let mut unknown_fields: Vec<String> = class.getattr("_fields")?.extract()?;
        let mut claim = |name| {
            let index = unknown_fields.iter().position(|present| present == name)?;
            Some(PyString::intern(py, &unknown_fields.remove(index)).unbind())
        };
        let field_names: Vec<_> = layout.fields.iter().map(|field| claim(field.name)).collect();
        let template = PyDict::new(py);
        for name in field_names.iter().flatten().chain(position_names.iter().filter(|_| layout.has_positions))
        {
            template.set_item(name, py.None())?;
        }
        Ok(Self { layout, class: class.unbind(), field_names, unknown_fields, template: template.unbind() })
    }
}
