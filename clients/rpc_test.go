package clients

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/retry/retry"
)

func TestEtcd(t *testing.T) {
	for want, errs := range map[retry.Class][]error{
		permanent: {rpctypes.ErrGRPCCompacted, rpctypes.ErrGRPCNoSpace, rpctypes.ErrGRPCLeaseNotFound, rpctypes.ErrGRPCPermissionDenied},
		transient: {rpctypes.ErrGRPCNoLeader, rpctypes.ErrGRPCTimeout, rpctypes.ErrGRPCNotLeader, rpctypes.ErrGRPCNotSupportedForLearner},
		throttled: {rpctypes.ErrGRPCRequestTooManyRequests},
	} {
		for _, err := range errs {
			assertClass(t, want, err)
			assert.IsType(t, rpctypes.EtcdError{}, rpctypes.Error(err))
			assertClass(t, want, rpctypes.Error(err))
		}
	}
	assert.False(t, retry.HadNoEffect(rpctypes.ErrTimeout))
	assert.True(t, retry.HadNoEffect(rpctypes.ErrTooManyRequests))
}

func TestTemporal(t *testing.T) {
	exhausted := func(cause enums.ResourceExhaustedCause) error { return serviceerror.NewResourceExhausted(cause, "no") }
	for want, errs := range map[retry.Class][]error{
		permanent: {
			serviceerror.NewNotFound("no"), serviceerror.NewWorkflowExecutionAlreadyStarted("no", "", ""),
			exhausted(enums.RESOURCE_EXHAUSTED_CAUSE_UNSPECIFIED), exhausted(enums.RESOURCE_EXHAUSTED_CAUSE_PERSISTENCE_STORAGE_LIMIT),
			exhausted(enums.RESOURCE_EXHAUSTED_CAUSE_WORKER_DEPLOYMENT_LIMITS),
		},
		transient: {serviceerror.NewUnavailable("no"), serviceerror.NewDeadlineExceeded("no"), serviceerror.NewNamespaceNotActive("", "a", "b")},
		throttled: {exhausted(enums.RESOURCE_EXHAUSTED_CAUSE_RPS_LIMIT), exhausted(enums.RESOURCE_EXHAUSTED_CAUSE_BUSY_WORKFLOW)},
	} {
		for _, err := range errs {
			assertClass(t, want, err)
			assertClass(t, want, serviceerror.FromStatus(serviceerror.ToStatus(err))) // as its client receives it
		}
	}
}
