package lake

import "unique"

// action is one line of a commit, or one row of a checkpoint of the log.
type action struct {
	Protocol *protocol    `json:"protocol,omitempty" parquet:"protocol,optional"`
	MetaData *metaData    `json:"metaData,omitempty" parquet:"metaData,optional"`
	Txn      *transaction `json:"txn,omitempty"      parquet:"txn,optional"`
	Add      *addFile     `json:"add,omitempty"      parquet:"add,optional"`
	Remove   *removeFile  `json:"remove,omitempty"   parquet:"remove,optional"`

	CommitInfo map[string]any `json:"commitInfo,omitempty" parquet:"-"`
}

type protocol struct {
	MinReaderVersion int32    `json:"minReaderVersion" parquet:"minReaderVersion"`
	MinWriterVersion int32    `json:"minWriterVersion" parquet:"minWriterVersion"`
	ReaderFeatures   []string `json:"readerFeatures"   parquet:"readerFeatures,list"`
	WriterFeatures   []string `json:"writerFeatures"   parquet:"writerFeatures,list"`
}

type metaData struct {
	ID          string `json:"id"                    parquet:"id"`
	Name        string `json:"name,omitempty"        parquet:"name,optional"`
	Description string `json:"description,omitempty" parquet:"description,optional"`
	Format      struct {
		Provider string            `json:"provider" parquet:"provider"`
		Options  map[string]string `json:"options"  parquet:"options"`
	} `json:"format" parquet:"format"`
	SchemaString     string            `json:"schemaString"     parquet:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns" parquet:"partitionColumns,list"`
	Configuration    map[string]string `json:"configuration"    parquet:"configuration"`
	CreatedTime      int64             `json:"createdTime"      parquet:"createdTime,optional"`
}

// transaction is a number that a writer stores with its commits, under its own name.
type transaction struct {
	AppID       string `json:"appId"       parquet:"appId"`
	Version     int64  `json:"version"     parquet:"version"`
	LastUpdated int64  `json:"lastUpdated" parquet:"lastUpdated,optional"`
}

type addFile struct {
	Path             string            `json:"path"             parquet:"path"`
	PartitionValues  map[string]string `json:"partitionValues"  parquet:"partitionValues"`
	Size             int64             `json:"size"             parquet:"size"`
	ModificationTime int64             `json:"modificationTime" parquet:"modificationTime"`
	DataChange       bool              `json:"dataChange"       parquet:"dataChange"`
	Stats            string            `json:"stats"            parquet:"stats,optional"`
	Tags             map[string]string `json:"tags,omitempty"   parquet:"tags,optional"`

	rows        int64
	pickups     period // all of its rides began in it
	sharedStats unique.Handle[string]
	own         ownSet // known only of a file that this process wrote
}

type removeFile struct {
	Path              string `json:"path"              parquet:"path"`
	DeletionTimestamp int64  `json:"deletionTimestamp" parquet:"deletionTimestamp,optional"`
	DataChange        bool   `json:"dataChange"        parquet:"dataChange"`

	// Compaction leaves these out. A reader of the change data feed needs them where data changes.
	Extended        bool              `json:"extendedFileMetadata,omitempty" parquet:"extendedFileMetadata,optional"`
	PartitionValues map[string]string `json:"partitionValues,omitempty"      parquet:"partitionValues,optional"`
	Size            int64             `json:"size,omitempty"                 parquet:"size,optional"`
	Stats           string            `json:"stats,omitempty"                parquet:"stats,optional"`
	Tags            map[string]string `json:"tags,omitempty"                 parquet:"tags,optional"`
}
