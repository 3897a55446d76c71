//! The 64 shards by which servers share the endpoints.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shards(u64);

impl Shards {
    pub fn has(self, endpoint: i64) -> bool {
        self.0 >> endpoint.rem_euclid(64) & 1 == 1
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = i32> {
        (0..64).filter(move |shard| self.has((*shard).into()))
    }
}

impl FromIterator<i32> for Shards {
    fn from_iter<I: IntoIterator<Item = i32>>(shards: I) -> Self {
        Self(shards.into_iter().fold(0, |bits, shard| bits | 1 << shard.rem_euclid(64)))
    }
}
