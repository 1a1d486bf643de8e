package settings

import (
	"encoding/json"
	"reflect"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
)

// secrets are what a session keeps sealed.
type secrets interface {
	map[string]string | []outbound.Credential
}

func unseal[T secrets](sealer fleet.Sealer, tenant fleet.Tenant, sealed fleet.Sealed) (opened T, _ error) {
	if sealed == "" {
		return nil, nil
	}
	plain, err := sealer.Open(tenant, sealed)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(plain, &opened)
	return opened, err
}

// reseal returns what was sealed before if that holds the same, since no two sealings are alike.
func reseal[T secrets](sealer fleet.Sealer, tenant fleet.Tenant, before fleet.Sealed, wanted T) (fleet.Sealed, error) {
	if len(wanted) == 0 {
		return "", nil
	}
	if old, _ := unseal[T](sealer, tenant, before); reflect.DeepEqual(old, wanted) {
		return before, nil
	}
	plain, _ := json.Marshal(wanted) //nolint:errchkjson // Strings always marshal.
	return sealer.Seal(tenant, plain)
}
