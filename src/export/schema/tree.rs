//! A schema as structs, lists and maps, free of the several ways in which Parquet has spelled them.
//!
//! Every legacy list has the same levels as a standard one, so the output always uses the standard spelling and
//! the chunks are still copied as they are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition};
use parquet::schema::types::{Type, TypePtr};

use super::leaf::{Leaf, Meaning};
use crate::export::error::{Error, Result};
use crate::export::input::Input;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) optional: bool,
    pub(crate) kind: Kind,
    pub(crate) children: Vec<Node>,
    /// The leaf column of the input that holds the values; none for groups and partition values.
    pub(crate) column: Option<usize>,
    /// The input that called for this type.
    pub(crate) input: usize,
    /// Whether the inputs differ in the type of this leaf.
    pub(crate) is_widened: bool,
    pub(crate) id: Option<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Leaf(Leaf),
    /// An annotated one, such as a variant, is never taken apart.
    Struct(Option<LogicalType>),
    /// One child: the element.
    List,
    /// The key and, nearly always, the value.
    Map,
}

impl Node {
    pub(crate) fn new(name: &str, kind: Kind, input: usize) -> Self {
        Self {
            name: name.to_owned(),
            optional: false,
            kind,
            children: Vec::new(),
            column: None,
            input,
            is_widened: false,
            id: None,
        }
    }

    /// The whole schema of an input.
    pub(crate) fn root(input: &Input, index: usize) -> Self {
        let mut root = Self::new("schema", Kind::Struct(None), index);
        let mut parser = Parser { input: index, columns: 0 };
        root.children =
            input.metadata.file_metadata().schema().get_fields().iter().map(|it| parser.field(it)).collect();
        root
    }

    pub(crate) fn is_repeated(&self) -> bool {
        matches!(self.kind, Kind::List | Kind::Map)
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Leaf(leaf) if leaf.meaning == Meaning::Null)
    }

    /// Keeps the wanted leaves and whatever they cannot stand without. False if nothing is left.
    pub(crate) fn retain(&mut self, wanted: &dyn Fn(usize) -> bool) -> bool {
        if !self.has(wanted) {
            return false;
        }
        match self.kind {
            Kind::Leaf(_) | Kind::Struct(Some(_)) => {}
            Kind::Struct(None) | Kind::List => self.children.retain_mut(|child| child.retain(wanted)),
            // Keys stay whole, and so do values of which no part was named.
            Kind::Map => self.children.iter_mut().skip(1).for_each(|value| _ = value.retain(wanted)),
        }
        true
    }

    fn has(&self, wanted: &dyn Fn(usize) -> bool) -> bool {
        self.column.is_some_and(wanted) || self.children.iter().any(|child| child.has(wanted))
    }

    /// A name that two children of one struct share.
    pub(crate) fn repeated_name(&self) -> Option<&str> {
        let mut seen = HashSet::new();
        let own = self.children.iter().map(|child| child.name.as_str()).find(|name| !seen.insert(*name));
        own.or_else(|| self.children.iter().find_map(Self::repeated_name))
    }

    /// For each child, its counterpart in `other`: by name in a struct, by position in a list or a map.
    pub(crate) fn pair<'a>(&self, other: &'a Self) -> Vec<Option<&'a Self>> {
        if self.is_repeated() {
            return (0..self.children.len()).map(|at| other.children.get(at)).collect();
        }
        let named: HashMap<&str, &Self> = other.children.iter().map(|child| (child.name.as_str(), child)).collect();
        self.children.iter().map(|child| named.get(child.name.as_str()).copied()).collect()
    }

    /// Grows this node until it can hold the rows of `other` too. `path` is its name in errors.
    pub(crate) fn unite(&mut self, other: &Self, path: &str, inputs: &[Input]) -> Result<()> {
        if other.is_null() {
            self.optional = true;
            return Ok(());
        }
        if self.is_null() {
            *self = Self { name: std::mem::take(&mut self.name), optional: true, ..other.clone() };
            return Ok(());
        }
        let kind = match (&self.kind, &other.kind) {
            (Kind::Leaf(ours), Kind::Leaf(theirs)) => ours.widen(theirs).map(Kind::Leaf),
            (ours, theirs) => (ours == theirs).then(|| ours.clone()),
        };
        let kind = kind.ok_or_else(|| Error::Drift {
            column: path.to_owned(),
            types: [self.describe(), other.describe()],
            files: [self.input, other.input].map(|input| inputs[input].name.clone()),
        })?;
        self.is_widened |=
            matches!((&self.kind, &other.kind), (Kind::Leaf(a), Kind::Leaf(b)) if a.meaning != b.meaning);
        if kind != self.kind {
            (self.kind, self.input) = (kind, other.input);
        }
        self.optional |= other.optional;
        self.id = self.id.filter(|id| other.id == Some(*id));

        let added = other.children.iter().zip(other.pair(self)).filter(|(_, ours)| ours.is_none());
        let added: Vec<Self> = added.map(|(theirs, _)| Self { optional: true, ..theirs.clone() }).collect();
        let counterparts = self.pair(other);
        for (child, counterpart) in self.children.iter_mut().zip(counterparts) {
            let path = if path.is_empty() { child.name.clone() } else { format!("{path}.{}", child.name) };
            match counterpart {
                Some(counterpart) => child.unite(counterpart, &path, inputs)?,
                None => child.optional = true,
            }
        }
        self.children.extend(added);
        Ok(())
    }

    fn describe(&self) -> String {
        match &self.kind {
            Kind::Leaf(leaf) => leaf.to_string(),
            Kind::Struct(Some(logical)) => format!("{logical:?}"),
            Kind::Struct(None) => "a struct".to_owned(),
            Kind::List => "a list".to_owned(),
            Kind::Map => "a map".to_owned(),
        }
    }

    pub(crate) fn fields(&self) -> Result<Vec<TypePtr>> {
        self.children.iter().map(Self::to_parquet).collect()
    }

    fn to_parquet(&self) -> Result<TypePtr> {
        let repetition = if self.optional { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let repeat = |name| -> Result<Vec<TypePtr>> {
            let group = Type::group_type_builder(name).with_repetition(Repetition::REPEATED);
            Ok(vec![Arc::new(group.with_fields(self.fields()?).build()?)])
        };
        let (logical, fields) = match &self.kind {
            Kind::Leaf(leaf) => {
                return Ok(Arc::new(leaf.builder(&self.name).with_repetition(repetition).with_id(self.id).build()?));
            }
            Kind::Struct(logical) => (logical.clone(), self.fields()?),
            Kind::List => (Some(LogicalType::List), repeat("list")?),
            Kind::Map => (Some(LogicalType::Map), repeat("key_value")?),
        };
        let group = Type::group_type_builder(&self.name).with_repetition(repetition).with_id(self.id);
        Ok(Arc::new(group.with_logical_type(logical).with_fields(fields).build()?))
    }
}

/// Applies the format's backward-compatibility rules for nested types.
struct Parser {
    input: usize,
    columns: usize,
}

impl Parser {
    fn field(&mut self, field: &Type) -> Node {
        let info = field.get_basic_info();
        let mut node = self.value(field);
        if is_repeated(field) {
            node.name = "element".to_owned();
            node = Node { children: vec![node], ..Node::new(field.name(), Kind::List, self.input) };
        }
        Node { optional: field.is_optional() && !is_repeated(field), id: info.has_id().then(|| info.id()), ..node }
    }

    /// One occurrence of a field, whatever its repetition.
    fn value(&mut self, field: &Type) -> Node {
        let input = self.input;
        let node = |kind, children| Node { children, ..Node::new(field.name(), kind, input) };
        if let Some(leaf) = Leaf::of(field) {
            self.columns += 1;
            return Node { column: Some(self.columns - 1), ..node(Kind::Leaf(leaf), Vec::new()) };
        }
        let info = field.get_basic_info();
        match (info.converted_type(), field.get_fields()) {
            (ConvertedType::LIST, [entry]) if is_repeated(entry) => node(Kind::List, vec![self.element(field, entry)]),
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [entry])
                if is_repeated(entry) && entry.is_group() && matches!(entry.get_fields().len(), 1 | 2) =>
            {
                node(Kind::Map, entry.get_fields().iter().map(|child| self.field(child)).collect())
            }
            (_, children) => {
                let whole = |it: &&LogicalType| matches!(it, LogicalType::Variant(_) | LogicalType::File);
                let kind = Kind::Struct(info.logical_type_ref().filter(whole).cloned());
                node(kind, children.iter().map(|child| self.field(child)).collect())
            }
        }
    }

    fn element(&mut self, list: &Type, entry: &Type) -> Node {
        let is_tuple = entry.name() == "array" || entry.name().strip_suffix("_tuple") == Some(list.name());
        let children = if entry.is_group() { entry.get_fields() } else { &[] };
        match children {
            [only] if !is_tuple && !is_repeated(only) => self.field(only),
            _ => Node { name: "element".to_owned(), ..self.value(entry) },
        }
    }
}

fn is_repeated(field: &Type) -> bool {
    let info = field.get_basic_info();
    info.has_repetition() && info.repetition() == Repetition::REPEATED
}
