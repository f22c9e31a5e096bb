package ledger

// MayHaveOlderVersions reports whether more versions of the contract may have landed events than Versions has.
func (e *Entry) MayHaveOlderVersions() bool { return len(e.Versions) >= rememberedVersions }

// IsLatestVersion reports whether a version of the contract is the last that has landed events.
func (e *Entry) IsLatestVersion(version string) bool {
	return len(e.Versions) > 0 && e.Versions[len(e.Versions)-1] == version
}
