//! What the walk knows about particular libraries. It goes by names, and imports none of them.
//!
//! ```python
//! a = pandas.DataFrame({"n": [1], "m": [2]})
//! b = pandas.DataFrame({"n": [1]}); b["m"] = [2]
//! ```
//!
//! The *general route* reads an object's attributes, or else its pickle. That would give `a` and `b` two keys,
//! since pandas stores them differently. A [`Row`] in [`table`] corrects it for one class: it names the
//! attributes that are *scratch*, or a *reader* that gives the object's parts, here one array for each column.
//! An attribute that a row does not name still counts, so a new version of a library cannot hide one.
//!
//! | module | what it knows |
//! | --- | --- |
//! | [`table`], [`standard`] | the rows |
//! | [`arrays`], [`frames`], [`models`] | the readers |
//! | [`generated`] | members and functions that a library writes for its user |
//! | [`calls`], [`environment`], [`extensions`], [`outputs`], [`padding`] | facts that are not about one class |

mod arrays;
mod calls;
mod environment;
mod extensions;
mod frames;
mod generated;
mod models;
mod outputs;
mod padding;
mod row;
mod standard;
mod table;

pub(super) use calls::*;
pub(super) use environment::*;
pub(super) use extensions::*;
pub(super) use generated::*;
pub(super) use outputs::*;
pub(super) use padding::*;
pub(super) use row::*;
pub(super) use table::*;
