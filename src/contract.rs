//! The contract as data, from which both programs derive what they know of an endpoint's settings.

use std::sync::LazyLock;

use prost::{Message, Name};
use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor,
};

use crate::v1;

/// The build has decoded these bytes once already.
pub static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(v1::DESCRIPTORS).expect("the contract decodes"));

/// The fields of `Endpoint` that have the option `setting`, in the order in which they are written.
pub static SETTINGS: LazyLock<Vec<Setting>> = LazyLock::new(|| {
    let setting = |field: FieldDescriptor| Some(Setting { options: options(&field)?, field });
    let mut all: Vec<_> = descriptor::<v1::Endpoint>().fields().filter_map(setting).collect();
    all.sort_by(|a, b| a.field.path().cmp(b.field.path()));
    all
});

/// The option `setting` of a field of `Endpoint`, or of a part of one.
pub fn options(field: &FieldDescriptor) -> Option<v1::SettingOptions> {
    let option = POOL.get_extension_by_name("hooklane.v1.setting")?;
    let options = Some(field.options()).filter(|it| it.has_extension(&option))?;
    options.get_extension(&option).as_message()?.transcode_to().ok()
}

#[derive(Debug, PartialEq)]
pub struct Setting {
    pub field: FieldDescriptor,
    pub options: v1::SettingOptions,
}

impl Setting {
    pub fn named(name: &str) -> Option<&'static Self> {
        SETTINGS.iter().find(|setting| setting.name() == name)
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    /// What a person calls it.
    pub fn label(&self) -> String {
        if !self.options.label.is_empty() {
            return self.options.label.clone();
        }
        let words = self.name().replace('_', " ");
        words[..1].to_uppercase() + &words[1..]
    }

    /// Gives `to` the value that `from` has, or none if that has none.
    pub fn copy(&self, from: &DynamicMessage, to: &mut DynamicMessage) {
        match from.has_field(&self.field) {
            true => to.set_field(&self.field, from.get_field(&self.field).into_owned()),
            false => to.clear_field(&self.field),
        }
    }
}

pub fn descriptor<M: Name>() -> MessageDescriptor {
    POOL.get_message_by_name(&M::full_name()).expect("a generated message is in the contract")
}

pub fn dynamic<M: Name>(message: &M) -> DynamicMessage {
    let bytes = message.encode_to_vec();
    DynamicMessage::decode(descriptor::<M>(), &bytes[..]).expect("both follow one contract")
}

pub fn typed<M: Message + Default>(message: &DynamicMessage) -> M {
    message.transcode_to().expect("both follow one contract")
}

/// Protobuf's JSON form, with the names of the `.proto` files.
pub fn json(message: &DynamicMessage) -> serde_json::Value {
    let options = prost_reflect::SerializeOptions::new().use_proto_field_name(true);
    message.serialize_with_options(serde_json::value::Serializer, &options).unwrap_or_default()
}

pub fn is_duration(kind: &Kind) -> bool {
    kind.as_message().is_some_and(|it| it.full_name() == "google.protobuf.Duration")
}

/// An enum's values as people write them, such as `raw` for `PAYLOAD_FORMAT_RAW`, with their numbers.
/// The first, whose name ends in `UNSPECIFIED`, is left out.
pub fn enum_words(values: &prost_reflect::EnumDescriptor) -> Vec<(String, i32)> {
    let prefix = values.default_value().name().trim_end_matches("UNSPECIFIED").len();
    let named = values.values().filter(|value| value.number() != 0);
    named.map(|value| (value.name()[prefix..].to_lowercase(), value.number())).collect()
}

/// The comment above the definition at a path, as one line.
pub fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let mut locations =
        file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let comment =
        locations.find(|location| location.path == path).map_or("", |it| it.leading_comments());
    comment.split_whitespace().collect::<Vec<_>>().join(" ")
}
