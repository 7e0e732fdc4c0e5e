/* Defines the two exported functions of an entry point. */
#ifndef STANDIN_ENTRY_POINT_H
#define STANDIN_ENTRY_POINT_H

#include "families/operation.h"

#define UNPACK(...) __VA_ARGS__
#define ENTRY_POINT(name, params, arguments)                                                          \
    aclnnStatus name##GetWorkspaceSize(UNPACK params, uint64_t *size, aclOpExecutor **executor) {     \
        return standin_first_phase(#name, (const void *[]){UNPACK arguments}, size, executor);        \
    }                                                                                                 \
    aclnnStatus name(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream) {   \
        return standin_second_phase(#name, workspace, size, executor, stream);                        \
    }

#define OPERATION(name, operator, params, arguments)                                                  \
    aclnnStatus name##GetWorkspaceSize(UNPACK params, uint64_t *size, aclOpExecutor **executor) {     \
        return operation_first_phase(&operator, (const Given[]){UNPACK arguments}, size, executor);   \
    }                                                                                                 \
    aclnnStatus name(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream) {   \
        return operation_second_phase(&operator, workspace, size, executor, stream);                  \
    }

typedef const aclTensorList *List;
typedef const aclTensor *In;
typedef const aclScalar *Value;
typedef aclTensor *Out;

#endif
