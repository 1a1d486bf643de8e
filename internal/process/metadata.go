package process

// MetadataPrefix comes before a key of [Metadata], to make the name of an extended attribute.
const MetadataPrefix = "user.e2b."

// Metadata is what an E2B client has noted on a file.
type Metadata map[string]string

// Limits on the metadata of one file. The second counts the prefixes.
const (
	MaxMetadataKey  = 255 - len(MetadataPrefix)
	MaxMetadataSize = 4096
)
