/* Descriptors that only remember what they were given, so that a test can read it back. */
#include <stdbool.h>
#include <stdint.h>

enum { MOST_AXES = 25 };
typedef enum { ACL_DT_UNDEFINED = -1, ACL_LAST_DTYPE = 41 } aclDataType;
typedef int32_t aclnnStatus;
typedef struct aclOpExecutor aclOpExecutor;

typedef struct {
    int64_t shape[MOST_AXES], strides[MOST_AXES], storage[MOST_AXES], offset;
    uint64_t rank, storage_rank;
    aclDataType dtype;
    int format;
    unsigned char *data;
} aclTensor;

typedef struct {
    aclDataType dtype;
    unsigned char bytes[16];
} aclScalar;

#define SEQUENCE(Item) struct { uint64_t count; Item items[]; }
typedef SEQUENCE(int64_t) aclIntArray;
typedef SEQUENCE(float) aclFloatArray;
typedef SEQUENCE(bool) aclBoolArray;
typedef SEQUENCE(aclTensor *) aclTensorList;
typedef SEQUENCE(aclScalar *) aclScalarList;

int toy_width(aclDataType dtype);
int64_t toy_count(const aclTensor *tensor);
unsigned char *toy_element(const aclTensor *tensor, int64_t index); /* in row-major order */
