//! The `QN` class.

use std::cmp::Ordering;
use std::collections::HashSet;

use livescope::qual_names::{Part, QualName};
use livescope::syntax::Constant;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};

use crate::anno::Given;

type Object<'py> = Bound<'py, PyAny>;

/// A qualified name, such as `a`, `a.b` or `a.b[c]`.
///
/// `QN("a")` is a symbol and `QN(Literal(0))` a literal. `QN(base, attr="b")` and
/// `QN(base, subscript=key)` extend another QN.
#[pyclass(name = "QN", module = "livescope.qual_names", frozen, eq, ord, hash, weakref)]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PyQualName(pub QualName);

impl From<QualName> for PyQualName {
    fn from(name: QualName) -> Self {
        Self(name)
    }
}

/// Names are ordered by their text, as in `pyct`.
impl PartialOrd for PyQualName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.0.to_string(), &self.0).partial_cmp(&(other.0.to_string(), &other.0))
    }
}

/// A class that the Python half of the module declares.
fn declared<'py>(py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
    py.import("livescope.qual_names")?.getattr(name)
}

fn refusal(expected: &str, found: &Object<'_>) -> PyErr {
    found
        .get_type()
        .name()
        .map_or_else(|error| error, |class| PyValueError::new_err(format!("{expected}, not {class}")))
}

fn qual_name(object: &Object<'_>, expected: &str) -> PyResult<QualName> {
    Ok(object.cast::<PyQualName>().map_err(|_| refusal(expected, object))?.get().0.clone())
}

fn literal(value: &Object<'_>) -> PyResult<Constant> {
    match Constant::of(value)? {
        Constant::Other => Err(refusal("a Literal must hold a number, str, bytes, None or Ellipsis", value)),
        constant => Ok(constant),
    }
}

fn simple(base: &Object<'_>) -> PyResult<QualName> {
    if let Ok(name) = base.cast::<PyString>() {
        let name = name.to_str()?;
        if name.contains(['.', '[', ']']) {
            return Err(PyValueError::new_err(format!(
                "{name:?} is not one symbol; from_str reads composite names"
            )));
        }
        return Ok(QualName::symbol(name));
    }
    if !base.is_instance(&declared(base.py(), "Literal")?)? {
        return Err(refusal("for simple QNs, base must be a string or a Literal object", base));
    }
    Ok(QualName::literal(literal(&base.getattr("value")?)?))
}

/// A literal as the parser gives it, for which `-1` is an operator and a constant.
fn literal_node<'py>(ast: &Bound<'py, PyModule>, value: &Constant) -> PyResult<Object<'py>> {
    let constant = |value: &Constant| ast.call_method1("Constant", (value.to_object(ast.py())?,));
    let is_negative = match *value {
        Constant::Int(ref number) => *number < 0.into(),
        Constant::Float(bits) | Constant::Complex(_, bits) => f64::from_bits(bits).is_sign_negative(),
        _ => false,
    };
    match value.negated().filter(|_| is_negative) {
        Some(positive) => ast.call_method1("UnaryOp", (ast.call_method0("USub")?, constant(&positive)?)),
        None => constant(value),
    }
}

#[pymethods]
impl PyQualName {
    #[new]
    #[pyo3(signature = (base, attr = None, subscript = None))]
    fn new(base: &Object<'_>, attr: Option<&Object<'_>>, subscript: Option<&Object<'_>>) -> PyResult<Self> {
        Ok(Self(match (attr, subscript) {
            (None, None) => simple(base)?,
            (Some(attr), None) => {
                let base = qual_name(base, "for attribute QNs, base must be a QN")?;
                base.attribute(
                    attr.cast::<PyString>()
                        .map_err(|_| refusal("attr may only be a string", attr))?
                        .to_str()?,
                )
            }
            (None, Some(key)) => qual_name(base, "for subscript QNs, base must be a QN")?.item(match key
                .is_instance_of::<PyString>(
            ) {
                true => simple(key)?,
                false => qual_name(key, "subscript must be a QN or a symbol's name")?,
            }),
            _ => {
                return Err(PyValueError::new_err(
                    "a QN can only be either an attr or a subscript, not both",
                ));
            }
        }))
    }

    /// Returns whether this is one identifier.
    fn is_symbol(&self) -> bool {
        self.0.is_symbol()
    }

    /// Returns whether this is one identifier or one literal.
    fn is_simple(&self) -> bool {
        !self.0.is_composite()
    }

    /// Returns whether this is an attribute or an item of another name.
    fn is_composite(&self) -> bool {
        self.0.is_composite()
    }

    /// Returns whether this ends in `[key]`.
    fn has_subscript(&self) -> bool {
        self.0.parts().last() == Some(&Part::Close)
    }

    /// Returns whether this ends in `.name`.
    fn has_attr(&self) -> bool {
        self.0.last_attribute().is_some()
    }

    /// `(identifier,)`, `(Literal,)`, `(parent, attribute name)` or `(parent, key)`.
    #[getter]
    fn qn<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let last = match self.0.parts().last() {
            Some(Part::Symbol(name) | Part::Attribute(name)) => name.into_bound_py_any(py)?,
            Some(Part::Literal(value)) => declared(py, "Literal")?.call1((value.to_object(py)?,))?,
            _ => self.0.last_key().map(Self).into_bound_py_any(py)?,
        };
        match self.0.parent() {
            Some(parent) => (Self(parent), last).into_pyobject(py),
            None => (last,).into_pyobject(py),
        }
    }

    /// The `"b"` of `a.b`.
    #[getter]
    fn attr(&self) -> PyResult<&str> {
        self.0
            .last_attribute()
            .ok_or_else(|| PyValueError::new_err(format!("Cannot get attr of non-attribute \"{}\".", self.0)))
    }

    /// The `a` of `a.b` or `a[k]`.
    #[getter]
    fn parent(&self) -> PyResult<Self> {
        self.0
            .parent()
            .map(Self)
            .ok_or_else(|| PyValueError::new_err(format!("Cannot get parent of simple name \"{}\".", self.0)))
    }

    /// The names that this is reached through: `a` and `a.b` for `a.b[c.d]`.
    #[getter]
    fn owner_set(&self) -> HashSet<Self> {
        self.0.owner_set().into_iter().map(Self).collect()
    }

    /// The symbols that this needs: `a` and `c` for `a.b[c.d]`.
    #[getter]
    fn support_set(&self) -> HashSet<Self> {
        self.0.support_set().into_iter().map(Self).collect()
    }

    /// Returns the simple symbol form, a valid identifier: `a_b_sub_0` for `a.b[0]`.
    fn ssf(&self) -> String {
        self.0.ssf()
    }

    /// Returns the name as fresh `ast` nodes. With a `ctx`, the root has it and the rest are loads.
    #[pyo3(signature = (ctx = Given(None)))]
    fn ast<'py>(&self, py: Python<'py>, ctx: Given<'py>) -> PyResult<Object<'py>> {
        let (ast, unset) = (py.import("ast")?, declared(py, "CallerMustSetThis")?);
        let outer = ctx.0.unwrap_or_else(|| unset.clone());
        let inner = if outer.is(&unset) { unset } else { ast.call_method0("Load")? };
        let mut open = Vec::new();
        for (index, part) in self.0.parts().iter().enumerate() {
            let ctx = if index + 1 == self.0.parts().len() { &outer } else { &inner };
            let node = match part {
                Part::Open => continue,
                Part::Symbol(name) => ast.call_method1("Name", (&**name, ctx))?,
                Part::Literal(value) => literal_node(&ast, value)?,
                Part::Attribute(name) => ast.call_method1("Attribute", (open.pop(), &**name, ctx))?,
                Part::Close => {
                    let key = open.pop();
                    ast.call_method1("Subscript", (open.pop(), key, ctx))?
                }
                _ => unreachable!("the two crates are released together"),
            };
            open.push(node);
        }
        open.pop().into_bound_py_any(py)
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn __deepcopy__<'py>(this: Bound<'py, Self>, _memo: &Object<'py>) -> Bound<'py, Self> {
        this
    }

    /// A flat list of `(mark, value)`, so that a long name does not exhaust pickle's recursion.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let parts = self.0.parts().iter().map(|part| match part {
            Part::Symbol(name) => ("symbol", &**name).into_pyobject(py),
            Part::Literal(value) => ("literal", value.to_object(py)?).into_pyobject(py),
            Part::Attribute(name) => (".", &**name).into_pyobject(py),
            Part::Open => ("[", py.None()).into_pyobject(py),
            Part::Close => ("]", py.None()).into_pyobject(py),
            _ => unreachable!("the two crates are released together"),
        });
        (py.get_type::<Self>().getattr("_from_parts")?, (parts.collect::<PyResult<Vec<_>>>()?,))
            .into_pyobject(py)
    }

    /// Stored pickles call this by name.
    #[classmethod]
    fn _from_parts(_class: &Bound<'_, PyType>, parts: Vec<(String, Object<'_>)>) -> PyResult<Self> {
        let malformed = || PyValueError::new_err("these parts do not form a qualified name");
        let parts = parts.iter().map(|(mark, value)| match mark.as_str() {
            "symbol" => Ok(Part::Symbol(value.extract::<&str>()?.into())),
            "literal" => Ok(Part::Literal(literal(value)?)),
            "." => Ok(Part::Attribute(value.extract::<&str>()?.into())),
            "[" => Ok(Part::Open),
            "]" => Ok(Part::Close),
            _ => Err(malformed()),
        });
        QualName::from_parts(parts.collect::<PyResult<_>>()?).map(Self).ok_or_else(malformed)
    }
}
